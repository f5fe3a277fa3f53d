"""Telling code from prose.

Code is shown unchecked, so it must look like code. A fence and its label prove nothing: models put whole
answers in fences, and two stray fences can enclose anything.
"""

import re
from functools import cache

import yaml
from pygments.lexers import get_all_lexers

TEXT_LABELS = frozenset({"markdown", "md", "text", "txt", "plain", "plaintext", "email", "csv", "tsv"})
_DOCUMENT_LABELS = frozenset({"html", "xml", "rst", "tex", "latex", "json", "jsonl", "output", "console"})

# Where a program may hold sentences. One that runs over several lines counts only if it is closed.
_STRING_OR_COMMENT = re.compile(
    r"""(?s:(\"\"\"|''').*?(?:\1|(?P<open1>\Z))|/\*.*?(?:\*/|(?P<open2>\Z))|<!--.*?(?:-->|(?P<open3>\Z))"""
    r"""|<<-? ?['"]?(?P<word>[A-Z]{2,20}+)\b.*?(?:\n[ \t]*(?P=word)\b|(?P<open4>\Z))"""
    r"|(?<=[=(] |\w\()`[^`]*`)"
    r"""|"(?:\\.|[^"\\\n]){0,2000}+"|(?<![\w'])[fbr]?'(?:\\.|[^'\\\n]){0,2000}+'(?!\w)|`[^`\n]+`"""
    r"|(?<!\S)(?:#[#! ]|//|-- |%+ |;+ |REM |echo ).*"
    r"|<(?P<tag>h\d|p|a|li|t[dh]|div|span|button|label|title|option|[A-Z]\w+)\b[^<\n]*</(?P=tag)>"
)
_STRAY_MARKER = re.compile(r"[`~]{3,}[a-z]*|</?(?:think|thinking|reasoning|tool_call|execute)>")
_DECORATION = re.compile(r"</?[a-z][\w-]*(?: [^<>]*)?>|\*\*|【[^【】]*】| \[[^\[\]]*\](?=\.)")
_MARGIN = re.compile(r"(?:[\s>*+•#_\"“(-]|\d+[.)] )*")
_WORD = r"[$€£]?[^\W_][\w'’%-]*+(?:[.,:/]\d++)*+"
_SENTENCE = re.compile(
    rf"^[^\W\d_a-z][\w'’-]*+[,:]? .*[^\s.][.!?][\"”'’)*_]*(?:\[[^\[\]]*\])*$"  # a capital, and a stop
    rf"|^(?![^=]*=)(?:.* )?{_WORD}[\"”)]?\.[\"”)*_]*(?:\[[^\[\]]*\])*(?:$| [A-Z])"  # a word, and a full stop
    r"|^\|.*\|$|[。！？।]"
)
_PHRASE = re.compile(
    rf"^(?![^=]*=)[A-Z][a-z'’]++[,:]? (?:{_WORD}[,:]? )+?\(?{_WORD}(?![.(])"  # three plain words
    r"|(?<!\S)(?:the|an|are|was|were|been|we|you|your|our|their|its|within|per|will|cannot) [\w$€£]"
    r"|\d (?:hours|days|weeks|months|years)\b|[€£]\d|\$\d\d"
    r"|[\u0370-\u1dff\u3040-\ud7af]{4}"  # a word in another script
)
_SETTING = re.compile(r"[a-z][\w.-]*: ")
_CODE = re.compile(
    r"(?:\$ |>>> |\.{0,2}/\w|@\w|#!|#include|--?[a-z]|[)\]}])"
    r"|(?:(?:sudo|apt|apt-get|brew|cargo|cat|cd|chmod|conda|cp|curl|docker|echo|export|git|go|grep|helm|java"
    r"|kubectl|ls|make|mkdir|mv|node|npm|npx|pip3?|pnpm|poetry|pytest|python3?|rm|source|ssh|systemctl|tar|uv"
    r"|wget|yarn|async|await|break|class|const|def|done|elif|else|end|except|fi|fn|func|function|import|let"
    r"|package|pass|raise|try|var|SELECT|FROM|WHERE|JOIN|GROUP|ORDER|LIMIT|INSERT|UPDATE|DELETE|CREATE|ALTER"
    r"|DROP|SET|VALUES|GET|POST|PUT|PATCH|RUN|COPY|CMD|WORKDIR)(?:[ :;]|$))"
    r"|from [\w.]+ import |(?:if|for|while|with) .*:$|return \S+$"
    r"|(?:[a-z_][\w.\[\]]*|[A-Z][A-Z\d_]+) ?[-+*:]?=|(?:Get|Set|New|Remove|Install|Invoke)-[A-Z]"
    r"|(?![\"'|]).*?(?:\w\((?!s\))|[{(\[\\]$|[^\s,];$| --?[a-z]|=>|:=|&&)"
    r"|(?:<[^<>]+>\s*)+$"
)
_ELEMENT_TEXT = re.compile(r">[^<>\w]*+\w[^<>]*+</(?!script|style)")
_INTRODUCES_CODE = re.compile(
    r"\b(?:for (?:example|instance)|example|e\.g|sample|template|config\w*|payload|request body|schema"
    r"|settings|manifest|workflow)\b|\w\.(?:jsonc?|ya?ml|toml|ini|cfg)\b",
    re.I,
)
_NESTED_KEY = re.compile(r"^ +(?:- )?[\w./-]+:(?!\S)", re.M)
_SECTIONS = re.compile(r"(?:\[[^\n]+\]\s*+(?:(?:[\w.-]+ ?=|[#;] )[^\n]*+\s*+)++)++")
_LONGEST_LINE = 2000  # characters that are read of a line


def is_language(label: str) -> bool:
    """Whether a fence's label names a programming language, or a format for settings."""
    return label.lower() in _languages()


def introduces_code(lead_in: str) -> bool:
    """Whether the data below these words is for the reader to use, as under "Add this to tsconfig.json:"."""
    return _INTRODUCES_CODE.search(lead_in) is not None


def is_notation(text: str, label: str) -> bool:
    """Whether it is nested YAML, or INI in sections. Their values may be sentences, with no quotes."""
    if label == "ini":
        return _SECTIONS.fullmatch(text.strip()) is not None
    if label not in ("yaml", "yml", "") or not _NESTED_KEY.search(text):
        return False
    try:
        parts = [part for part in yaml.compose_all(text, yaml.SafeLoader) if part.value]
    except (yaml.YAMLError, RecursionError):
        return False
    is_nested = all(isinstance(part, yaml.CollectionNode) for part in parts)
    return is_nested and (bool(label) or (text[0].islower() and is_code(text, labelled=True)))


def is_code(text: str, *, labelled: bool) -> bool:
    """Whether all of this is code. Sentences and markers may stand only in its strings and comments."""
    bare = _STRING_OR_COMMENT.sub(_blanked, _STRAY_MARKER.sub("\0", text))
    lines = [line[:_LONGEST_LINE] for whole in bare.splitlines() if (line := whole.strip()) not in ("", '""')]
    # "name: Install the tools" is a setting among others, and on its own a statement.
    has_settings = sum(bool(_SETTING.match(line.lstrip("- ") + " ")) for line in lines) > 1
    if not lines or "\0" in bare or any(_is_prose(line, has_settings=has_settings) for line in lines):
        return False
    if labelled:
        return any(line[0].islower() or _CODE.match(line) for line in lines)
    if _ELEMENT_TEXT.search(text):  # a page is there to be read
        return False
    return 2 * sum(bool(_CODE.match(line)) for line in lines) > len(lines)


def is_code_line(line: str) -> bool:
    """Whether this line is code, among lines that are not. Here a string or a comment may be prose too."""
    return not any(map(_is_prose, re.split(r'"|(?<!\S)(?:#|//|--) ', line))) and is_code(line, labelled=False)


def _blanked(found: re.Match[str]) -> str:
    return found[0] if (found.lastgroup or "").startswith("open") else "echo" if found[0][0] == "e" else '""'


def _is_prose(line: str, *, has_settings: bool = False) -> bool:
    line = _DECORATION.sub("", line).strip()
    margin = _MARGIN.match(line)
    line = line[margin.end() if margin else 0 :]
    return bool(
        _SENTENCE.search(line) or (not (has_settings and _SETTING.match(line)) and _PHRASE.search(line))
    )


@cache
def _languages() -> frozenset[str]:
    names = {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}
    return frozenset(names | {"yml", "env", "cmd", "conf", "mermaid"}) - TEXT_LABELS - _DOCUMENT_LABELS
