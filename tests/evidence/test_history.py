"""An answer that was verified counts in later turns, even when the history has kept only its text."""

import copy

from halluguard import Guard
from halluguard.evidence import history
from halluguard.testing import ScriptedDetector

GOOD, BAD = "The bridge opened in 1932.", "It has 90 lanes."
TEMPLATE = "Context: The bridge opened in 1932.\n\nQuestion: When did it open?"


class Recording(ScriptedDetector):
    def start(self, evidence):
        self.seen = [passage.text for passage in evidence.passages]
        return super().start(evidence)


def seen_next(guard, answer, question="When did it open?", **named):
    turns = [("user", question), ("assistant", answer), ("user", "Say that again?")]
    guard.detector.seen = []
    guard.check("Again, it was in 1932.", messages=turns, **named)
    return guard.detector.seen


def answered(on_flag="report"):
    guard = Guard(detector=Recording("90"), on_flag=on_flag)
    return guard, guard.check(f"{GOOD} {BAD}", messages=[("user", TEMPLATE)]).text


def test_only_the_verified_sentences_are_recalled():
    for on_flag in ("drop", "report", "mark"):
        assert seen_next(*answered(on_flag)) == [GOOD]


def test_nothing_is_recalled_for_another_question_answer_or_guard_or_beside_a_named_context():
    guard, shown = answered()
    assert seen_next(guard, shown, "When did the tunnel open?") == []
    assert seen_next(guard, f"{shown} It is red.") == []
    assert seen_next(Guard(detector=Recording("90")), shown) == []
    assert seen_next(guard, shown, context="Named.") == ["Named."]


def test_the_same_words_flagged_on_other_evidence_are_not_recalled():
    guard, shown = answered()
    guard.check(shown, messages=[("user", "When did it open?")], context=[])
    assert seen_next(guard, shown) == []


def test_old_answers_are_forgotten_and_a_copy_starts_empty(monkeypatch):
    guard, shown = answered()
    assert seen_next(copy.deepcopy(guard), shown) == []
    monkeypatch.setattr(history, "ANSWERS_KEPT", 1)
    guard.check("Another answer.", messages=[("user", "Why?")])
    assert seen_next(guard, shown) == []
