"""What a row says about its answer's faults."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from halluguard.errors import InputError
from halluguard.rows.row import LabelledSentence, Row, Span

_Label = Annotated[int, Field(ge=0, le=1)]
_PROBLEMS = {
    "label": "is neither 0 nor 1. Use 1 for a hallucination, and 0 for none.",
    "spans": "is not a pair of whole numbers, or a list of them. Give a list of [start, end], or null.",
    "sentences": 'is malformed. Give a list of {"text": "...", "label": 0 or 1}, or null.',
    **dict.fromkeys(
        ("group", "task", "dataset", "kind"),
        "is neither a string nor a number. Make it one, or leave it out.",
    ),
    **dict.fromkeys(
        ("must_flag", "must_keep", "paraphrases"), "is not a list of strings. Make it one, or leave it out."
    ),
}


def _as_pair(span: Any) -> Any:
    return (span.get("start"), span.get("end")) if isinstance(span, Mapping) else span


class _Sentence(BaseModel, coerce_numbers_to_str=True):
    text: str
    label: _Label
    severity: str | None = None


class _Labels(BaseModel, coerce_numbers_to_str=True):
    label: _Label | None = None
    spans: tuple[Annotated[Span, BeforeValidator(_as_pair)], ...] | None = None
    sentences: tuple[_Sentence, ...] | None = None
    group: str = ""
    task: str = ""
    dataset: str = ""
    kind: str = ""
    must_flag: tuple[str, ...] = ()
    must_keep: tuple[str, ...] = ()
    paraphrases: tuple[str, ...] = ()


def is_labelled(fields: Mapping[str, Any]) -> bool:
    names = ("label", "spans", "sentences", "must_flag", "must_keep", "paraphrases")
    return any(fields.get(name) is not None for name in names)


def with_labels(row: Row, fields: Mapping[str, Any]) -> Row:
    """The row with its labels, which must agree with each other and with the answer."""
    try:
        given = _Labels.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:  # its own message would quote the user's text
        name, *inner = error.errors()[0]["loc"]
        raise InputError(f"`{name}{inner[:1] or ''}` {_PROBLEMS[str(name)]}") from None
    labelled = (LabelledSentence(one.text, one.label, one.severity or "") for one in given.sentences or ())
    sentences = None if given.sentences is None else tuple(labelled)
    spans = _locate(sentences, row.response) if given.spans is None and sentences else given.spans
    for index, (start, end) in enumerate(given.spans or ()):
        if not 0 <= start < end <= len(row.response):
            raise InputError(
                f"`spans[{index}]` is [{start}, {end}], which is empty or out of range. "
                f"Give character offsets into `response`, with 0 <= start < end <= {len(row.response)}."
            )
    if given.label == 0 and spans:
        raise InputError("`label` is 0, but a span or sentence is marked as bad. Correct one of them.")
    if given.label == 1 and spans == ():
        raise InputError("`label` is 1, but no span is marked. Mark one, or set `spans` to null.")
    for key in ("must_flag", "must_keep"):
        for index, quote in enumerate(getattr(given, key)):
            if not quote.strip() or quote not in row.response:
                raise InputError(f"`{key}[{index}]` is not part of `response`. Copy it exactly.")
    worked_out: dict[str, Any] = {
        "group": given.group or row.group or _default_group(row),
        "label": given.label if spans is None else int(bool(spans)),
        "spans": spans,
        "sentences": sentences,
    }
    return replace(row, **dict(given) | worked_out)


def _default_group(row: Row) -> str:
    texts = [row.prompt or row.response] if row.evidence.blank else sorted(p.text for p in row.context)
    return hashlib.blake2b(json.dumps(texts).encode(), digest_size=8).hexdigest()


def _locate(sentences: Iterable[LabelledSentence], response: str) -> tuple[Span, ...]:
    spans, end = [], 0
    for index, sentence in enumerate(sentences):
        if (start := response.find(sentence.text, end)) < 0:
            raise InputError(f"`sentences[{index}]` is not in `response`. Copy sentences exactly, in order.")
        end = start + len(sentence.text)
        if sentence.label:
            spans.append((start, end))
    return tuple(spans)
