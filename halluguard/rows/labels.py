"""What a row says about its answer's faults."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from halluguard.errors import InputError
from halluguard.rows.row import LabelledSentence, Row, Span


def with_labels(row: Row, fields: Mapping[str, Any]) -> Row:
    """The row with its labels, which must agree with each other and with the answer."""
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
            case [start, end] | {"start": start, "end": end} if _is_whole(start) and _is_whole(end):
                start, end = int(start), int(end)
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


def _is_whole(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and value.is_integer())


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
        LabelledSentence(
            item["text"], _label(item.get("label"), f"`sentences[{index}].label`"), _name(item, "severity")
        )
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
