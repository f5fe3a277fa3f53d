"""YAML and TOML in a fence. They state facts as JSON does, unless they are settings to use."""

import json
import re
import tomllib
from collections.abc import Iterable

import yaml

from halluguard.text.instructions import is_command
from halluguard.text.split.blocks import Fence, body_of
from halluguard.text.split.code import introduces_code, is_code, is_notation

_HOW_TO = re.compile(r"\bhow (?:to|do|can|should|would)\b|`", re.I)
_EXTRACT = re.compile(r"\bextract", re.I)
# Words under which values tell how things are, and not how the reader might set them.
_REPORTS = re.compile(
    r"\b(?:defaults?|(?:current|built-in|supported|maximum|minimum)\w*|out of the box)\b", re.I
)
_ASKS_FACTS = re.compile(
    r"(?:^|[.!?] )(?:what|which|when|who|how (?:many|much|long)|list|summari[sz]e|compare|tell me|give me)\b"
    r"(?!.*\b(?:should|need|would|looks? like|I|ya?ml|toml)\b).*\Z",
    re.I | re.M,
)
_CHANGES = re.compile(r"\b(?:example|overrid|chang|instead|rais|increas|lower|add|set\b)", re.I)
_AS_DATA = re.compile(r"\b(?:as|(?:reply|respond|answer|output|return)\b[^.\n]{0,40}) (?:ya?ml|toml)\b", re.I)
# Code, a word for settings, a file of them, a flag, or an option's name in running text.
_OF_SOFTWARE = re.compile(r"`|\b[Cc]onfig|\w\.(?:ya?ml|toml|ini)\b| --[a-z]| [a-z][a-z.]*+_[a-z_]++ [a-z(]")
_ORDERS = 1000  # characters at the top of a system prompt; documents may follow
_ALIAS = re.compile(r"(?<![^\s,\[{])\*\w")  # these can unfold to any size, and only settings have them


def is_manual(sources: Iterable[str], system: str) -> bool:
    """Whether the sources document software, so that the values in a snippet are the reader's to choose."""
    return not _AS_DATA.search(system, 0, _ORDERS) and any(map(_OF_SOFTWARE.search, sources))


def shows_how(lead_in: str, question: str) -> bool:
    return is_command(lead_in) or any(map(_HOW_TO.search, (lead_in, question)))


def stated_data(code: str, lead_in: str, question: str, *, from_manual: bool) -> str | None:
    """The block's value as JSON. None if it is a program or settings."""
    fence, body = Fence.of(code.splitlines()[0]), body_of(code)
    if not fence or _ALIAS.search(body):
        return None
    if fence.label not in ("yaml", "yml", "toml", "ini") and not is_notation(body, fence.label):
        return None
    reports = _REPORTS.search(lead_in) or (_REPORTS.search(question) and _ASKS_FACTS.search(question))
    if not (_EXTRACT.search(question) or (reports and not _CHANGES.search(f"{lead_in} {question}"))) and (
        any(map(introduces_code, (lead_in, question)))
        or (from_manual and not (_AS_DATA.search(question) or _ASKS_FACTS.search(question)))
        or (shows_how(lead_in, question) and (from_manual or is_code(body, labelled=True)))
    ):
        return None
    try:
        parts = [tomllib.loads(body)] if fence.label in ("toml", "ini") else list(yaml.safe_load_all(body))
        value = parts[0] if len(parts) == 1 else parts
        return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError):
        return None
