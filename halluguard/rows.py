"""Rows of JSON Lines: the one reader behind check, eval, calibrate and train."""

import gzip
import hashlib
import io
import json
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO, Any

from halluguard.errors import InputError
from halluguard.evidence.passages import Evidence, Passage, read_evidence

MAX_LINE_BYTES = 64 * 2**20

Span = tuple[int, int]
Source = str | os.PathLike[str]

_ONE_A_LINE = 'Write one JSON object a line, such as {"response": "...", "context": ["..."]}.'


@dataclass(frozen=True, slots=True)
class LabelledSentence:
    """A sentence as the data's publisher split and labelled it."""

    text: str
    label: int  # 1 is a hallucination


@dataclass(frozen=True, slots=True)
class Row:
    """One answer, what it was written from, and whatever is known about its faults."""

    response: str
    context: tuple[Passage, ...] = ()
    prompt: str = ""
    id: str | int = ""  # `where`, if the row names none
    group: str = ""  # the source document; by default, rows with equal context share a group
    task: str = ""
    dataset: str = ""
    label: int | None = None  # 1 if the answer holds a hallucination; follows from `spans` if not given
    spans: tuple[Span, ...] | None = None  # the hallucinations; follow from `sentences` if not given
    sentences: tuple[LabelledSentence, ...] | None = None
    paraphrases: tuple[str, ...] = ()  # other wordings of `response`
    kind: str = ""  # with the next two, a user case
    must_flag: tuple[str, ...] = ()
    must_keep: tuple[str, ...] = ()
    where: str = ""  # file:line

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.context, self.prompt)

    def is_bad(self, start: int, end: int) -> bool | None:
        """Whether `response[start:end]` overlaps a labelled span. None where no spans are labelled."""
        if self.spans is None:
            return None
        return any(max(start, low) < min(end, high) for low, high in self.spans)


class RowError(InputError):
    """A line that cannot be used. It is yielded, not raised, so that one bad row does not lose the others."""

    def __init__(self, where: str, problem: str, id: str | int | None = None) -> None:
        super().__init__(where, problem, id)
        self.where, self.problem, self.id = where, problem, where if id is None else id

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}"


def read_rows(paths: Source | Iterable[Source], *, labels: bool = True) -> Iterator[Row | RowError]:
    """Read JSON Lines files, gzipped or not, lazily and in order. `-` is standard input.

    With `labels=False`, only `id`, `response`, `context` and `prompt` are read, so other fields may hold
    anything. A file that cannot be opened raises `InputError`.
    """
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        name = "stdin" if str(path) == "-" else str(path)
        with ExitStack() as stack:
            yield from _read(_open(path, stack), name, labels)


def parse_row(fields: object, where: str = "row", *, labels: bool = True) -> Row:
    """Validate one decoded row, or raise `RowError`."""
    if not isinstance(fields, Mapping):
        raise RowError(where, f"The line is not a JSON object. {_ONE_A_LINE}")
    name = fields.get("id")
    if isinstance(name, bool) or not isinstance(name, str | int | None):
        raise RowError(where, "`id` is neither a string nor a whole number. Make it one, or leave it out.")
    try:
        if not isinstance(response := fields.get("response"), str):
            problem = "is not a string" if "response" in fields else "is missing"
            raise InputError(f'`response` {problem}. Give the answer to check as "response": "...".')
        evidence = read_evidence(fields.get("context"), fields.get("prompt"))
        row = Row(response, evidence.passages, evidence.prompt, where if name is None else name, where=where)
        return _labelled(row, fields) if labels else row
    except InputError as error:
        raise RowError(where, str(error), name) from None


def _open(path: Source, stack: ExitStack) -> IO[bytes] | gzip.GzipFile:
    try:
        file: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
        if not hasattr(file, "peek"):
            file = io.BufferedReader(file)
        head = file.peek(2)[:2]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a JSON Lines file, or -.") from None
    if head in (b"\xff\xfe", b"\xfe\xff"):
        raise InputError(f"{path} is in UTF-16. Save it as UTF-8.")
    return stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")) if head == b"\x1f\x8b" else file


def _read(file: IO[bytes] | gzip.GzipFile, name: str, labels: bool) -> Iterator[Row | RowError]:
    number = 0
    try:
        while line := file.readline(MAX_LINE_BYTES + 1):
            number += 1
            where = f"{name}:{number}"
            if len(line) > MAX_LINE_BYTES:
                yield RowError(where, f"The line is over {MAX_LINE_BYTES:,} bytes. Split it into rows.")
                while line and not line.endswith(b"\n"):
                    line = file.readline(MAX_LINE_BYTES)
            elif line.removeprefix(b"\xef\xbb\xbf").strip():
                try:
                    yield parse_row(_decode(line, where), where, labels=labels)
                except RowError as error:
                    yield error
    except (OSError, EOFError, zlib.error):
        yield RowError(
            f"{name}:{number + 1}", "The file is damaged or cut short from here on. Copy it again."
        )


def _decode(line: bytes, where: str) -> object:
    try:
        return json.loads(line.decode("utf-8-sig").rstrip())
    except UnicodeDecodeError:
        raise RowError(where, "The line is not UTF-8. Save the file as UTF-8.") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise RowError(where, f"The line is not JSON ({cause}). {_ONE_A_LINE}") from None
    except (RecursionError, ValueError):
        raise RowError(where, "The line is nested too deeply or has a huge number. Simplify it.") from None


def _labelled(row: Row, fields: Mapping[str, Any]) -> Row:
    sentences = _sentences(fields.get("sentences"))
    spans = _spans(fields.get("spans"), len(row.response))
    if spans is None and sentences:
        spans = _locate(sentences, row.response)
    label = None if fields.get("label") is None else _label(fields["label"], "`label`")
    if spans is not None:
        if label == 0 and spans:
            raise InputError("`label` is 0, but a span or sentence is marked as bad. Correct one of them.")
        if label == 1 and not spans:
            raise InputError("`label` is 1, but no span is marked. Mark one, or set `spans` to null.")
        label = int(bool(spans))
    cases = {key: _strings(fields, key) for key in ("must_flag", "must_keep")}
    for key, quotes in cases.items():
        for index, quote in enumerate(quotes):
            if not quote.strip() or quote not in row.response:
                raise InputError(f"`{key}[{index}]` is not part of `response`. Copy it exactly.")
    return replace(
        row,
        group=_name(fields, "group") or _default_group(row),
        task=_name(fields, "task"),
        dataset=_name(fields, "dataset"),
        label=label,
        spans=spans,
        sentences=sentences,
        paraphrases=_strings(fields, "paraphrases"),
        kind=_name(fields, "kind"),
        must_flag=cases["must_flag"],
        must_keep=cases["must_keep"],
    )


def _default_group(row: Row) -> str:
    texts = [row.prompt or row.response] if row.evidence.blank else sorted(p.text for p in row.context)
    return hashlib.blake2b(json.dumps(texts).encode(), digest_size=8).hexdigest()


def _name(fields: Mapping[str, Any], key: str) -> str:
    if not isinstance(value := fields.get(key), str | int | None):
        raise InputError(f"`{key}` is neither a string nor a whole number. Make it one, or leave it out.")
    return "" if value is None else str(value)


def _strings(fields: Mapping[str, Any], key: str) -> tuple[str, ...]:
    if (value := fields.get(key)) is None:
        return ()
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(f"`{key}` is not a list of strings. Make it one, or leave it out.")
    return tuple(value)


def _label(value: Any, name: str) -> int:
    if value not in (0, 1):
        raise InputError(f"{name} is neither 0 nor 1. Use 1 for a hallucination, and 0 for none.")
    return int(value)


def _spans(value: object, length: int) -> tuple[Span, ...] | None:
    if value is None:
        return None
    if not isinstance(value, list):
        raise InputError("`spans` is not a list. Give a list of [start, end] character offsets, or null.")
    spans = []
    for index, span in enumerate(value):
        match span:
            case [int(start), int(end)] | {"start": int(start), "end": int(end)}:
                if not 0 <= start < end <= length:
                    raise InputError(
                        f"`spans[{index}]` is [{start}, {end}], which is empty or out of range. "
                        f"Give character offsets into `response`, with 0 <= start < end <= {length}."
                    )
                spans.append((start, end))
            case _:
                raise InputError(
                    f"`spans[{index}]` is not a pair of whole numbers. Write it as [start, end]."
                )
    return tuple(spans)


def _sentences(value: object) -> tuple[LabelledSentence, ...] | None:
    if value is None:
        return None
    if not isinstance(value, list) or not all(
        isinstance(item, Mapping) and isinstance(item.get("text"), str) for item in value
    ):
        raise InputError(
            '`sentences` is malformed. Give a list of {"text": "...", "label": 0 or 1}, or null.'
        )
    return tuple(
        LabelledSentence(item["text"], _label(item.get("label"), f"`sentences[{index}].label`"))
        for index, item in enumerate(value)
    )


def _locate(sentences: Iterable[LabelledSentence], response: str) -> tuple[Span, ...]:
    spans, end = [], 0
    for index, sentence in enumerate(sentences):
        if (start := response.find(sentence.text, end)) < 0:
            raise InputError(f"`sentences[{index}]` is not in `response`. Copy sentences exactly, in order.")
        end = start + len(sentence.text)
        if sentence.label:
            spans.append((start, end))
    return tuple(spans)
