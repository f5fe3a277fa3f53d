"""JSON as snippets of evidence. A record's short fields stay together, so records are not mixed up."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from halluguard.errors import InputError
from halluguard.evidence.snippets import Snippet, prose_snippets
from halluguard.text.spelling import respelled

MAX_DEPTH = 200

_LINE_CHARACTERS = 220  # of fields in one snippet; a longer string is read as prose
_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s"{}\[\],:]++')
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)
_WORD_BREAK = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])|_")
_LITERALS = {"true": "yes", "false": "no", "null": "unknown"}
_TOO_DEEP = f"The evidence holds JSON nested over {MAX_DEPTH} levels deep. Flatten it."


def record_snippets(text: str) -> list[Snippet] | None:
    """Read `text` as a JSON object or array, or return None if it is not one."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        data = json.loads(text, object_pairs_hook=tuple, parse_int=str)
    except ValueError:
        return None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    # `json` gives the structure but no offsets. Its keys and values come in the order of these matches.
    return sorted(_walk(data, (), _SCALAR.finditer(text)), key=lambda snippet: snippet.start)


def key_words(key: str) -> str:
    """A key in snake case or camel case, as words."""
    return _WORD_BREAK.sub(" ", key)


def _walk(node: tuple | list, path: tuple[str, ...], tokens: Iterator[re.Match[str]]) -> list[Snippet]:
    if len(path) > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    fields: list[Snippet] = []
    nested: list[Snippet] = []
    for entry in node:
        key, value, start = "", entry, None
        if isinstance(node, tuple):
            name = next(tokens)
            key, value, start = key_words(respelled(entry[0][:_LINE_CHARACTERS])), entry[1], name.start()
            if len(entry[0]) > _LINE_CHARACTERS:  # a text used as a key, such as a question
                nested += _long_string(entry[0], name, _label(path))
        # A record's first field, usually its name or id, tells its children from those of its siblings.
        owner = fields[0].text if fields and path and isinstance(node, tuple) else ""
        inner = (*path, f"({owner[:60]}) {key}" if owner and not path[-1] else key)
        if isinstance(value, tuple | list):
            nested += _walk(value, inner, tokens)
            if not value and start is not None:
                fields.append(Snippet(start, start + len(entry[0]) + 2, f"{key}: none"))
            continue
        token = next(tokens)
        words = value if token[0].startswith('"') else _LITERALS.get(token[0], token[0])
        if len(words) > _LINE_CHARACTERS:
            nested += _long_string(words, token, _label(inner))
        else:
            words = " ".join(respelled(words).split())
            fields.append(Snippet(start or token.start(), token.end(), f"{key}: {words}" if key else words))
    return _lines(fields, _label(path), named=isinstance(node, tuple) and path[-1:] == ("",)) + nested


def _label(path: tuple[str, ...]) -> str:
    """The path without repeated words, which would only cost tokens: "reviews (stars: 5) text"."""
    seen: set[str] = set()

    def once(word: re.Match[str]) -> str:
        repeated = word[0] in seen
        seen.add(word[0])
        return "" if repeated else word[0]

    return re.sub(r"\b[a-z]+ ", once, " ".join(filter(None, path)))[-120:]


def _lines(fields: list[Snippet], label: str, *, named: bool) -> list[Snippet]:
    """Join fields into lines. Each further line of a record in a list repeats the record's first field."""
    lines: list[Snippet] = []
    for field in fields:
        if lines and len(lines[-1].text) + len(field.text) <= _LINE_CHARACTERS:
            lines[-1] = replace(lines[-1], end=field.end, text=f"{lines[-1].text};\n{field.text}")
        else:
            name = f"{fields[0].text[:60]};\n" if lines and named else ""
            lines.append(Snippet(field.start, field.end, name + field.text, label))
    return lines


def _long_string(value: str, token: re.Match[str], label: str) -> list[Snippet]:
    """Cut a string into sentences, with offsets into its escaped form."""
    start = token.start() + token[0].startswith('"')  # or it is a very long number
    offsets = [
        *(match.start() for match in _CHARACTER.finditer(token.string, start, token.end())),
        token.end(),
    ]
    return [
        replace(snippet, start=offsets[snippet.start], end=offsets[snippet.end], label=label)
        for snippet in prose_snippets(value)
    ]
