"""Parse JSON, or data as Python prints it, keeping where each value stands. `json` gives no offsets."""

import json
import re
from typing import NamedTuple

from halluguard.errors import InputError

MAX_DEPTH = 200

CHARACTER = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\x\w\w|\\.|.", re.DOTALL)
"""One character of a string, as it is written between the quotes."""

_TOKEN = re.compile(
    r"""\s*+(?:(?P<string>"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')
    |(?P<word>-?\d[\d.]*+(?:[eE][-+]?\d+)?|(?:true|false|null|True|False|None|NaN|nan|-?Infinity)\b)
    |(?P<call>[A-Za-z][\w.]{0,40}\((?P<inside>[^()]{0,120})\))
    |(?P<sign>[][{}(),:]))""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"true": "yes", "false": "no", "null": "unknown", "none": "unknown"}
_CLOSERS = {"[": "]", "{": "}", "(": ")"}


class Scalar(NamedTuple):
    start: int
    end: int
    text: str


class Container(NamedTuple):
    start: int
    end: int
    keys: list[Scalar] | None  # None for a list
    values: list["Scalar | Container"]


class NotData(Exception):
    """The text stops being data at `position`."""

    def __init__(self, position: int) -> None:
        self.position = position


def parse(text: str, position: int = 0, depth: int = 0) -> Scalar | Container:
    """The value that starts at `position`."""
    token = _token(text, position)
    if token.lastgroup != "sign":
        return Scalar(token.start(token.lastgroup or 0), token.end(), _scalar(token))
    if token["sign"] not in _CLOSERS:
        raise NotData(token.end())
    if depth > MAX_DEPTH:
        raise InputError(f"The evidence holds JSON nested over {MAX_DEPTH} levels deep. Flatten it.")
    start, closer = token.start("sign"), _CLOSERS[token["sign"]]
    keys: list[Scalar] | None = [] if closer == "}" else None
    values: list[Scalar | Container] = []
    while token["sign"] != closer:
        position = token.end()
        if (token := _token(text, position))["sign"] == closer:
            break
        value = parse(text, position, depth + 1)
        if keys is not None:
            if not isinstance(value, Scalar) or (token := _token(text, value.end))["sign"] != ":":
                raise NotData(value.end)
            keys.append(value)
            value = parse(text, token.end(), depth + 1)
        values.append(value)
        if (token := _token(text, value.end))["sign"] not in (",", closer):
            raise NotData(value.end)
    return Container(start, token.end(), keys, values)


def _token(text: str, position: int) -> re.Match[str]:
    if token := _TOKEN.match(text, position):
        return token
    raise NotData(position)


def _scalar(token: re.Match[str]) -> str:
    if written := token["string"]:
        inner = written[1:-1]
        return CHARACTER.sub(_unescaped, inner) if "\\" in inner else inner
    if written := token["word"]:
        return _WORDS.get(written.lower(), written)
    numbers = [int(number) for number in re.findall(r"\b\d{1,6}\b", token["inside"])]
    if token["call"].startswith(("date", "datetime")) and len(numbers) >= 3:  # datetime.date(2026, 3, 1)
        clock = "T{:02}:{:02}".format(*numbers[3:5]) if len(numbers) >= 5 else ""
        return "{}-{:02}-{:02}".format(*numbers[:3]) + clock
    return token["inside"].strip("'\"") or token["call"]  # Decimal('9.50')


def _unescaped(character: re.Match[str]) -> str:
    """Always one character, so that offsets can be counted."""
    if len(written := character[0]) == 1:
        return written
    try:
        return json.loads('"' + written.replace("\\x", "\\u00") + '"')[0]
    except ValueError:
        return written[-1]
