"""How the sentences that were verified in one turn become evidence in the next."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from llama_index.core.llms import ChatMessage

from halluguard import Report, Verdict
from halluguard.hooks import KEY

ANSWERS_KEPT = 1024


def summary(report: Report) -> dict[str, Any]:
    """The report as a message carries it. It is short, since `Memory` counts it against its token limit."""
    sentences = [{"status": s.status, "action": s.action, "text": s.shown} for s in report.sentences]
    return {"ok": report.ok, "abstained": report.abstained, "sentences": sentences}


def verified_in(message: ChatMessage) -> list[str]:
    """The sentences that a message's own summary vouches for."""
    match message.additional_kwargs.get(KEY):
        case {"sentences": list(sentences)}:
            return [s["text"] for s in sentences if isinstance(s, Mapping) and _is_verified(s)]
    return []


def _is_verified(sentence: Mapping[str, Any]) -> bool:
    passed = sentence.get("status") == "supported" or sentence.get("action") == "rewrite"
    return passed and bool(sentence.get("text"))


def support_of(verdict: Verdict) -> Verdict | None:
    """The verdict that vouches for a sentence as it was shown."""
    shown = verdict.rewrites[-1] if verdict.action == "rewrite" else verdict
    return shown if shown.status == "supported" and verdict.action != "drop" else None


class RecentAnswers:
    """The verified sentences of recent answers, for chat engines and agents that store only their text.

    An entry is found by the question and the whole answer, so it tells a conversation nothing that is not
    already in it.
    """

    def __init__(self) -> None:
        self._answers: OrderedDict[tuple[str, str], list[str]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, question: str, report: Report) -> None:
        key = (question, report.text.strip())
        verified = [verdict.shown for verdict in report.sentences if support_of(verdict)]
        with self._lock:
            before = set(self._answers.pop(key, verified))  # the same words, on other evidence
            self._answers[key] = [sentence for sentence in verified if sentence in before]
            if len(self._answers) > ANSWERS_KEPT:
                self._answers.popitem(last=False)

    def verified(self, question: str, answer: str) -> list[str]:
        with self._lock:
            return self._answers.get((question, answer.strip()), [])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty: a lock cannot be copied, and users' text should not be."""
        return type(self), ()
