"""The values that were printed into the cells of a CSV file."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from halluguard.errors import InputError
from halluguard.evidence.passages import MAX_PASSAGES

_LISTS = ("context", "spans", "sentences")
_QUOTES = ("must_flag", "must_keep", "paraphrases")
_TRUTHS = {"false": "0", "true": "1"}
_JSON = json.JSONDecoder(strict=False)  # a line break typed into a cell is not escaped
_PYTHON = re.compile(
    r"""(?P<value>'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?|[\]})]|\d++)"""  # open quotes stay linear
    r"""(?P<gap>\s++(?=['"\[{(\d]|array))?|array(?=\()|,\s*+dtype=[\w<>'"]++|(?P<comma>,)\s++""",
    re.DOTALL,
)
_OPENS_LIST = re.compile(r"""\[\s*+(?:\{\s*+)?['"]""")
_TABLE_ROW_OR_PIPE = re.compile(r"^[ \t]*+\|.*\|[ \t\r]*+$|(\|)(?=\S)", re.MULTILINE)


class Cell(str):
    """Text that may stand for a number, a list or nothing."""


def read_cell(field: str, text: str) -> Any:
    """The value of a field. Names stay text, so that the id 007 keeps its zeros."""
    if not (bare := text.strip()):
        return None
    if field == "label":
        with suppress(ValueError):
            return float(_TRUTHS.get(bare.lower()) or bare.replace(",", "."))
    if field in _LISTS + _QUOTES:
        if (value := read_literal(bare)) is not None:
            return value
        if _OPENS_LIST.match(bare):
            raise InputError(
                f"`{field}` opens a list that is damaged or cut short, as a spreadsheet cuts cells at 32,767 "
                "characters. Export the rows again, as JSON Lines or Parquet."
            )
        return [text] if field in _QUOTES else text
    return text if field in ("response", "prompt") else bare


def split_at_pipes(text: str) -> list[str]:
    """The passages that DeepEval joined with "|". The pipes of a Markdown table stay."""
    cuts = [match.start() for match in _TABLE_ROW_OR_PIPE.finditer(text) if match[1]]
    return [text[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def read_literal(text: str) -> list | dict | None:
    """A list or a record, as JSON or as Python or NumPy prints it. None for text that only has brackets."""
    if not text.startswith(("[", "{", "array([")):
        return None
    for parse in (_JSON.decode, _python):
        try:
            value = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, dict) or (isinstance(value, list) and ... not in value):
            return value
    return None


def _python(text: str) -> object:
    """NumPy prints `array(...)`, or no commas: Python would silently join `['a' 'b']` into one string."""
    source, values = _PYTHON.subn(
        lambda token: (token["value"] or "") + "," * bool(token["gap"] or token["comma"]), text, MAX_PASSAGES
    )
    if values == MAX_PASSAGES:
        raise ValueError("its syntax tree would take gigabytes")
    return ast.literal_eval(source)
