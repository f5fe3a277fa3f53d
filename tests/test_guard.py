"""The facade: reports, policies, failures and batches."""

import copy
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from halluguard import Claim, Excerpt, Guard, HallucinationError, InputError, ModelError
from halluguard.calibration import Calibration
from halluguard.detectors.base import Detector, Score, Scorer
from halluguard.engine.loop import MAX_ANSWER
from halluguard.guard import ANSWERS_AT_ONCE
from halluguard.policy import FAILURE_FALLBACK, FALLBACK
from halluguard.testing import ScriptedDetector

ANSWER = "Hello! Tea is $1. Jam is $90. Rice is $2."


def guard(*script, **settings):
    return Guard(detector=ScriptedDetector(*script), **settings)


def statuses(report):
    return [sentence.status for sentence in report.sentences]


def fails_on_jam(sentence, evidence):
    if "Jam" in sentence.text:
        raise TimeoutError(f"no reply about {sentence.text}")
    return 0.0


class Remembering(Detector):
    """Flags a sentence that repeats an accepted one, and counts its work."""

    name = identity = "remembering"
    threshold = 0.5
    scored = 0

    def start(self, evidence):
        detector, accepted = self, set()

        class Memory(Scorer):
            def score(self, sentences):
                detector.scored += len(sentences)
                texts = [s.text for s in sentences]
                repeats = [t in accepted or t in texts[:i] for i, t in enumerate(texts)]
                return [Score(0.6 if r else 0.9 * ("90" in t)) for t, r in zip(texts, repeats, strict=True)]

            def accept(self, sentence):
                accepted.add(sentence.text)

        return Memory()


def test_report():
    excerpt, claim = Excerpt(0, 0, 3, "Jam", {"when": {1}}), Claim(25, 28, "$90", 0.8)
    report = guard({"$90": Score(0.8, "the source says $9", (claim,), (excerpt,))}).check(
        ANSWER, context="Jam"
    )
    assert (report.ok, report.risk, report.text) == (False, 0.8, "Hello! Tea is $1. Rice is $2.")
    assert statuses(report) == ["no_claim", "supported", "flagged", "supported"]
    assert [s.risk for s in report.sentences] == [None, 0, 0.8, 0]
    data = json.loads(json.dumps(report.to_dict()))
    assert (data["ok"], data["detector"], data["threshold"]) == (False, "scripted", 0.5)
    jam = data["sentences"][2]
    assert (jam["action"], jam["reason"]) == ("drop", "the source says $9")
    assert (jam["claims"][0]["text"], jam["evidence"][0]["text"]) == ("$90", "Jam")


@pytest.mark.parametrize("answer", ["", " \n", "Hello!", "```\njam = 90\n```"])
def test_an_answer_without_claims_passes_without_evidence(answer):
    report = guard("$90").check(answer)
    assert (report.ok, report.risk, report.text, report.abstained) == (True, None, answer, False)


def test_a_detector_may_say_that_there_is_no_claim():
    script = {"Tea": Score(0.1, has_claim=False), "Jam": Score(0.9, has_claim=False)}
    assert statuses(guard(script).check(ANSWER, context="x"))[1:3] == ["no_claim", "flagged"]


@pytest.mark.parametrize("context", [None, "", [], [" ", "\n"]])
def test_blank_evidence_is_never_a_pass(context):
    report = guard().check("Hello! Tea is $1.", context=context, prompt="Is tea $1?")
    assert statuses(report) == ["no_claim", "unchecked"]
    assert "context=" in report.sentences[1].reason
    assert (report.ok, report.text) == (False, f"Hello!\n\n{FALLBACK}")


def test_another_language_is_unchecked_unless_the_detector_reads_it():
    answer, detector = (
        "Die Gebühr für den Versand beträgt fünf Euro und ist nicht zu erstatten.",
        ScriptedDetector(),
    )
    assert statuses(Guard(detector=detector).check(answer, context="x")) == ["unchecked"]
    detector.english_only = False
    assert Guard(detector=detector).check(answer, context="x").ok


def test_a_model_that_fails_to_load():
    class Broken(ScriptedDetector):
        def start(self, evidence):
            raise ModelError("No weights. Download them.")

    report = Guard(detector=Broken()).check("Tea is $1.", context="x")
    assert (statuses(report), report.text, report.ok) == (["unchecked"], FAILURE_FALLBACK, False)
    assert report.error == report.sentences[0].reason == "No weights. Download them."
    assert Guard(detector=Broken()).check("Hello!", context="x").ok


def test_a_failure_costs_only_its_own_sentence_and_logs_no_text(caplog):
    report = guard(fails_on_jam).check(ANSWER, context="x")
    assert statuses(report) == ["no_claim", "supported", "unchecked", "supported"]
    assert "TimeoutError" in report.error
    assert "TimeoutError" in caplog.text
    assert "Jam" not in caplog.text


@pytest.mark.parametrize("risk", [float("nan"), -0.1, 1.5, "low", None])
def test_an_unusable_risk_is_never_a_pass(risk):
    assert statuses(guard({"Tea": risk}).check("Tea is $1.", context="x")) == ["unchecked"]


def test_report_only():
    report = guard("$90", on_flag="report").check(ANSWER, context="x")
    assert (report.text, report.ok) == (ANSWER, False)
    assert {s.action for s in report.sentences} == {"keep"}


@pytest.mark.parametrize("script", ["$90", fails_on_jam])
def test_raise(script):
    with pytest.raises(HallucinationError) as caught:
        guard(script, on_flag="raise").check(ANSWER, context="x")
    report = copy.copy(caught.value).report
    assert (report.text, report.sentences[-1].text, report.ok) == ("Hello! Tea is $1.", "Jam is $90.", False)
    assert "Jam" not in str(caught.value) + repr(caught.value)


def test_fallback_settings():
    assert guard("$90", fallback="Ask us.").check("Jam is $90.", context="x").text == "Ask us."
    assert guard(fails_on_jam, fallback="").check("Jam is $90.", context="x").text == ""
    report = guard("$90").check("Jam is $90.", context="x", tool_call=True)
    assert (report.text, report.abstained) == ("", False)


def test_threshold_and_calibration(tmp_path):
    def check(**settings):
        return guard({"Tea": 0.3}, **settings).check("Tea is $1.", context="x")

    assert check().ok
    assert not check(threshold=0.3).ok
    calibration = Calibration("scripted", threshold=0.6, intercept=2.0)
    calibration.save(path := tmp_path / "calibration.json")
    report = check(calibration=path)
    assert (report.ok, report.risk, report.threshold) == (False, calibration.apply(0.3), 0.6)
    assert check(calibration=path, threshold=0.9).ok
    with pytest.raises(InputError, match="another detector"):
        Guard(detector=Remembering(), calibration=path)


@pytest.mark.parametrize(
    "settings",
    [
        {"on_flag": "mend"},
        {"repair": True},
        {"threshold": 50},
        {"threshold": float("nan")},
        {"fallback": None},
        {"calibration": 3},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        guard(**settings)


def test_a_detector_without_a_threshold_needs_one():
    detector = ScriptedDetector()
    detector.threshold = None
    with pytest.raises(InputError, match="calibrate"):
        Guard(detector=detector)


@pytest.mark.parametrize("answer", [None, b"Tea", "x" * (MAX_ANSWER + 1)], ids=["none", "bytes", "long"])
def test_bad_answers(answer):
    with pytest.raises(InputError):
        guard().check(answer, context="x")


def test_a_rejected_sentence_is_no_context_for_later_ones():
    answer = "Jam is $90. Jam is $90. Tea is $1. Tea is $1."
    report = Guard(detector=Remembering()).check(answer, context="x")
    assert [s.risk for s in report.sentences] == [0.9, 0.9, 0, 0.6]


def test_rescoring_stays_linear():
    detector = Remembering()
    Guard(detector=detector).check("".join(f"Tea is ${i}. Jam is $90. " for i in range(80)), context="x")
    assert detector.scored < 2 * 160


def test_check_many_shares_bounded_batches():
    detector = ScriptedDetector()
    rows = ({"response": f"Tea is ${i}.", "context": "x"} for i in range(ANSWERS_AT_ONCE + 3))
    reports = Guard(detector=detector).check_many(rows)
    assert [report.text for report in reports] == [f"Tea is ${i}." for i in range(ANSWERS_AT_ONCE + 3)]
    assert [len(batch) for batch in detector.batches] == [ANSWERS_AT_ONCE, 3]


@pytest.mark.parametrize("on_flag", ["drop", "raise"])
def test_one_bad_row_does_not_lose_the_others(on_flag):
    good = {"response": "Tea is $1.", "context": "x"}
    unreadable = (1 / 0 for _ in "x")
    bad = [None, {}, {"response": 3}, {**good, "context": 3}, {**good, "context": unreadable}]
    bad.append({**good, "response": "Jam is $9."})
    first, *failed, last = guard(fails_on_jam, on_flag=on_flag).check_many([good, *bad, good])
    assert first.ok and last.ok
    assert [bool(report.error) and not report.ok for report in failed] == [True] * len(bad)
    assert failed[1].error.startswith("rows[2]: ")


def test_threads_do_not_mix_their_evidence():
    shared = guard(lambda sentence, evidence: float(sentence.text != evidence.passages[0].text))
    answers = [f"Tea is ${i}." for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: "".join(shared.stream(text, context=text)), answers)) == answers


def test_import_is_light():
    code = "import sys; from halluguard import Guard; print({'torch', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
