"""How the sentences that were verified in one turn become evidence in the next."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from halluguard.evidence.passages import Evidence, Passage
from halluguard.report import Report

ANSWERS_KEPT = 4096
_QUESTION_CHARACTERS = 500

_Spans = list[tuple[int, int]]


def verified_text(answer: str, report: Mapping[str, Any]) -> str:
    """The sentences of an earlier answer that its stored report vouches for, and that are still in it."""
    sentences = report.get("sentences")
    return _joined(answer, _verified_spans(answer, sentences if isinstance(sentences, list) else ()))


class VerifiedAnswers:
    """What was verified in a guard's recent answers, for histories that keep only their text.

    An entry is found by the whole answer and its question, so it tells a conversation nothing that is not
    already in it. Only digests and positions are held.
    """

    def __init__(self) -> None:
        self._spans: OrderedDict[bytes, _Spans] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, evidence: Evidence, report: Report) -> None:
        asked = next((turn for turn in reversed(evidence.turns) if turn.role == "user"), None)
        if asked is None:
            return
        answer = report.text.strip()
        spans = _verified_spans(answer, report.to_dict()["sentences"])
        # The history may hold the message as it was sent, or only the question that a template put in it.
        questions = (asked.text, asked.words, evidence.prompt)
        with self._lock:
            for key in {_key(question, answer) for question in questions}:
                before = set(self._spans.pop(key, spans))  # the same words, on other evidence
                self._spans[key] = [span for span in spans if span in before]
            while len(self._spans) > ANSWERS_KEPT:
                self._spans.popitem(last=False)

    def recall(self, evidence: Evidence) -> Evidence:
        """The evidence, with what was verified in those earlier answers that came without a report."""
        passages, turns, question = list(evidence.passages), list(evidence.turns), ""
        for index, turn in enumerate(turns):
            question = turn.text if turn.role == "user" else question
            if turn.lacks_report and (spans := self._spans.get(_key(question, turn.text.strip()))):
                turns[index] = replace(turn, passage=len(passages), lacks_report=False)
                passages.append(Passage(_joined(turn.text.strip(), spans)))
        return replace(evidence, passages=tuple(passages), turns=tuple(turns))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty, as a lock cannot be copied."""
        return type(self), ()


def _key(question: str, answer: str) -> bytes:
    """A template's instructions stand above the question, so only the last line of it is used."""
    asked = question.strip()[-_QUESTION_CHARACTERS:].rpartition("\n")[2].strip()
    return hashlib.sha256(f"{asked}\0{answer}".encode(errors="replace")).digest()


def _verified_spans(answer: str, verdicts: Iterable[object]) -> _Spans:
    spans, end = [], 0
    for verdict in verdicts:
        match verdict:
            case {"path": str()}:  # a field or an argument, which says nothing without the others
                pass
            case {"action": "keep", "reviewed": True, "evidence": []}:  # it needed no source, as a poem does
                pass
            case {"status": "supported", "action": "keep", "text": str(text)} | {
                "action": "rewrite",
                "rewrites": [*_, {"status": "supported", "text": str(text)}],
            }:
                if (start := answer.find(text, end)) < 0:
                    break
                end = start + len(text)
                spans.append((start, end))
    return spans


def _joined(answer: str, spans: _Spans) -> str:
    return "\n".join(answer[start:end] for start, end in spans)
