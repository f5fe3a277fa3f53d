"""Citation marks, which point at a source and are no part of what a sentence claims."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SOURCE = (
    r"(?i:source|doc(?:ument)?|passage|ref(?:erence)?|chunk|context|citation|cite|excerpt)s?[ :_#-]{0,3}"
)
_NUMBERS = r"\d{1,3}(?:(?:[,;&–-] ?|,? and )(?:" + _SOURCE + r")?\d{1,3}){0,20}"
_PAGE = r"(?:, (?:pp?\.|pages?) ?[\d–-]{1,9})?"
_FILE = r"[\w./ -]{1,80}\.(?:pdf|md|txt|docx?|html?|csv|json)\b(?:[,#:] ?[\w .=-]{1,20})?"
_FORMS = (
    r"【[^【】\n]{0,80}†[^【】\n]{0,80}】|\ue200[^\ue201\n]{0,200}\ue201",  # OpenAI's file and web search
    rf"\[{{1,2}}\^?(?:{_SOURCE}|[SD#])?(?P<bracketed>{_NUMBERS}){_PAGE}(?:\^|†source)?\]{{1,2}}"
    r"(?:\(\S{1,300}?\))?|\[\^[a-z-]{1,30}\]",
    rf"【(?P<wide>{_NUMBERS})】|<sup>\[?(?P<raised>{_NUMBERS})\]?</sup>",
    rf"\((?:(?i:see|from) )?{_SOURCE}(?P<spelled>{_NUMBERS}){_PAGE}\)",
    rf"(?:\[|\((?={_SOURCE}))(?:{_SOURCE})?(?P<file>{_FILE})[\])](?!\()",
    r"\(\[[^\[\]\n]{1,80}\]\((?P<link>https?://\S{1,300}?)\)\)",
)
_MARK = re.compile(f" ?(?:{'|'.join(_FORMS)})")
_CODE = re.compile(r"`[^`\n]*`")
_LABEL = re.compile(
    rf"^[ \t#*]*+(?:\[(?:{_SOURCE}|[SD#])?(\d{{1,3}})\]|{_SOURCE}\[?(\d{{1,3}})\b"
    r"|<(?:doc|source)\w* (?:id|index)=\"?(\d{1,3}))",
    re.M,
)


class Citation(NamedTuple):
    start: int  # of the whole mark, with a space before it
    end: int
    numbers: tuple[int, ...]
    name: str  # of a file or a page


def find_citations(text: str) -> Iterator[Citation]:
    """The marks in a sentence: "[1]", "[^2]", "[doc3]", "(Source 4)", "[faq.pdf]" and the like."""
    for mark in _MARK.finditer(_CODE.sub(lambda code: "x" * len(code[0]), text)):
        listed = mark["bracketed"] or mark["wide"] or mark["raised"] or mark["spelled"] or ""
        name = mark["link"] or re.split(r"[,#:]", mark["file"] or "")[0].strip()
        if mark.start() or not listed:  # at the very start, it is the label of a source in a list
            yield Citation(*mark.span(), tuple(map(int, re.findall(r"\d+", listed))), name)


def source_numbers(text: str) -> list[tuple[int, int]]:
    """Where a passage numbers its sources, as in "[2] ..." or "Source 2: ...", and with what number."""
    return [(label.start(), int(label[label.lastindex or 0])) for label in _LABEL.finditer(text)]
