"""Read the model-written answers in the folders here, whose format the README gives."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from halluguard.evidence.passages import Evidence, Passage, read_evidence
from halluguard.rows import Span
from halluguard.text.split.splitter import split
from halluguard.training.drafts import Draft, within

EXAMPLES, PRODUCTION, DRILLS = map(Path(__file__).with_name, ("examples", "production", "drills"))

_PART = re.compile(r"\{\{(.*?)\}\}|\[\[(.*?)\]\]", re.DOTALL)
_OPTION = re.compile(r" ~([+-])(?: |$)")
_SECTION = re.compile(r"^--- (source|tool|user|answer)\b ?(.*)\n", re.M)


def example_drafts() -> Iterator[Draft]:
    for path in sorted(EXAMPLES.glob("*.jsonl")):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            row = json.loads(line)
            evidence = read_evidence(row["context"], row["prompt"])
            yield from expand(row["response"], evidence, f"{path.stem}:{number}", f"written {row['kind']}")


def production_answers(folder: Path = PRODUCTION) -> Iterator[tuple[str, Evidence, str, str]]:
    """Each answer with its markup, its evidence, its trade and its kind."""
    for path in sorted(folder.glob("*.txt")):
        for block in re.split(r"^=== ", path.read_text(encoding="utf-8"), flags=re.M)[1:]:
            heading, *sections = _SECTION.split(block)
            trade, _, kind = heading.strip().rpartition(" | ")
            passages, prompt = list[Passage](), ""
            for role, call, text in zip(
                sections[::3], sections[1::3], map(str.strip, sections[2::3]), strict=True
            ):
                if role == "answer":
                    yield text, Evidence(tuple(passages), prompt), f"{path.stem}: {trade}", kind
                elif role == "user":
                    prompt = text
                else:
                    tool, _, arguments = call.partition(" ")
                    passages.append(
                        Passage(
                            text, {"tool": tool, "arguments": json.loads(arguments or "{}")} if tool else {}
                        )
                    )


def production_drafts(folder: Path = PRODUCTION) -> Iterator[Draft]:
    for marked, evidence, trade, kind in production_answers(folder):
        yield from expand(marked, evidence, trade, f"production {kind}")


def unmarked(marked: str) -> tuple[str, list[Span], list[tuple[Span, str, bool]]]:
    """The right answer, its spans that make no claim, and each other option with whether it is wrong."""
    answer, chatter, position = "", [], 0
    options: list[tuple[Span, str, bool]] = []
    for part in _PART.finditer(marked):
        answer += marked[position : part.start()]
        first, *others = _OPTION.split(part[1]) if part[2] is None else [part[2]]
        span, position = (len(answer), len(answer) + len(first)), part.end()
        answer += first
        chatter += [span] * (part[2] is not None)
        for sign, text in zip(others[::2], others[1::2], strict=True):
            joins = not first and text[:1].isalnum() and answer[-1:].strip()
            options.append((span, f" {text}" if joins else text, sign == "-"))
    return answer + marked[position:], chatter, options


def expand(marked: str, evidence: Evidence, group: str, origin: str) -> Iterator[Draft]:
    """Each sentence of the right answer, then the one sentence that each other option changes."""
    answer, chatter, options = unmarked(marked)
    for sentence in split(answer):
        if sentence.kind != "verbatim":
            has_claim = (
                False if within(sentence, chatter) else None if sentence.kind == "table_header" else True
            )
            yield Draft(sentence, evidence, group, bad=False, has_claim=has_claim, origin=origin)
    for (start, end), text, bad in options:
        span = (start, start + max(len(text), 1))
        changed = [s for s in split(answer[:start] + text + answer[end:]) if within(s, [span])]
        if len(changed) == 1 and changed[0].kind != "verbatim":
            spans = within(changed[0], [span]) if bad else ()
            yield Draft(changed[0], evidence, group, bad, spans, origin=origin)
