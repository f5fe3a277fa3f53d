"""What a tool's name says of it."""

import re

from halluguard.evidence.cells import key_words

_READS = re.compile(
    r"\b(?:get|list|search|find|look ?up|read|fetch|query|retrieve|check(?! in| out)|view|show|calculate"
    r"|browse|think|calculator)\b|^(?:add|subtract|multiply|divide)(?: numbers)?$"
)
_CHANGES = re.compile(r"\b(?:add|create|update|set|delete|remove|mark|send|save|deposit|issue|cancel)\b")


def only_reads(tool: str) -> bool:
    """Whether a tool's name says that it changes nothing."""
    words = " ".join(re.findall(r"[^\W_]+", key_words(tool).lower()))
    if not (verb := _READS.search(words)) or re.search(r"\b(?:and|or)\b", words):
        return False
    return not _CHANGES.search(words, 0, verb.start())  # "add_to_list", "mark_as_read"
