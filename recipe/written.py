"""Read the model-written examples in `examples/`, whose format the README there gives."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from halluguard.evidence.passages import read_evidence
from halluguard.rows import Span
from halluguard.text.split.splitter import split
from halluguard.training.drafts import Draft, within

FOLDER = Path(__file__).parent / "examples"

_PART = re.compile(r"\{\{(.*?)\}\}|\[\[(.*?)\]\]", re.DOTALL)
_OPTION = re.compile(r" ~([+-])(?: |$)")


def written_drafts() -> Iterator[Draft]:
    for path in sorted(FOLDER.glob("*.jsonl")):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            yield from _expand(json.loads(line), f"{path.stem}:{number}")


def _expand(row: dict, group: str) -> Iterator[Draft]:
    """Each sentence of the right answer, then the one sentence that each other option changes."""
    evidence = read_evidence(row["context"], row["prompt"])
    answer, chatter, position = "", [], 0
    options: list[tuple[Span, str, bool]] = []
    for part in _PART.finditer(row["response"]):
        answer += row["response"][position : part.start()]
        first, *others = _OPTION.split(part[1]) if part[2] is None else [part[2]]
        span, position = (len(answer), len(answer) + len(first)), part.end()
        answer += first
        chatter += [span] * (part[2] is not None)
        options += [(span, text, sign == "-") for sign, text in zip(others[::2], others[1::2], strict=True)]
    answer += row["response"][position:]

    origin = f"written {row['kind']}"
    for sentence in split(answer):
        if sentence.kind != "verbatim":
            has_claim = (
                False if within(sentence, chatter) else None if sentence.kind == "table_header" else True
            )
            yield Draft(sentence, evidence, group, bad=False, has_claim=has_claim, origin=origin)
    for (start, end), text, bad in options:
        if start == end and text[:1].isalnum() and answer[start - 1 : start].strip():
            text = f" {text}"
        span = (start, start + max(len(text), 1))
        changed = [s for s in split(answer[:start] + text + answer[end:]) if within(s, [span])]
        if len(changed) == 1 and changed[0].kind != "verbatim":
            spans = within(changed[0], [span]) if bad else ()
            yield Draft(changed[0], evidence, group, bad, spans, origin=origin)
