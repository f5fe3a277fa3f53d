"""Rewriting a flagged sentence from its verified claims."""

import pytest

from halluguard import Claim, Excerpt, Guard, Repair
from halluguard.detectors import Score
from halluguard.testing import ScriptedDetector, ScriptedGenerator

MIXED, MENDED = "The museum opened in 1987 and shows 9,000 objects.", "The museum opened in 1987."
NEXT = "Tickets cost $12."


def worded(sentence, _):
    """A detector that words its own claims, as HalluSE does."""
    if "9,000" not in sentence.text:
        return 0.0
    at = sentence.start + sentence.text.index("9,000")
    return Score(
        1.0,
        claims=(
            Claim(at, at + 5, "9,000", 1.0, "The museum shows 9,000 objects."),
            Claim(at, at + 5, "objects", 0.0, "The 9,000 things are objects."),
            Claim(at, at + 5, "1987", 0.0, MENDED),
        ),
    )


def guard(**repair):
    return Guard(detector=ScriptedDetector(worded), on_flag="repair", repair=Repair(**repair))


def check(answer, reply=MENDED, **repair):
    model = ScriptedGenerator(sample=reply if callable(reply) else lambda _: reply)
    return guard(**repair).check(answer, context="x", generator=model), model


def test_the_model_sees_only_the_verified_claims():
    report, model = check(f"{MIXED} {NEXT}")
    assert report.text == f"{MENDED} {NEXT}"
    assert "9,000" not in str(model.sampled) and MENDED in str(model.sampled)
    first = report.sentences[0]
    assert (first.status, first.action, first.text, first.shown) == ("flagged", "rewrite", MIXED, MENDED)
    assert (first.rewrites[0].status, report.ok, report.usage.calls) == ("supported", False, 1)


@pytest.mark.parametrize("reply", [f'"{MENDED}"', f"Here is the sentence:\n\n- {MENDED} Anything else?"])
def test_wrapping_around_the_new_sentence_is_left_out(reply):
    assert check(f"1. {MIXED}\n2. {NEXT}", reply)[0].text == f"1. {MENDED}\n2. {NEXT}"


@pytest.mark.parametrize("reply", [MIXED, "I cannot help with that.", "Parking is free on Sundays.", ""])
def test_a_rewrite_that_does_not_pass_is_not_shown(reply):
    report, _ = check(f"{MIXED} {NEXT}", reply)
    assert (report.text, report.sentences[0].action) == (NEXT, "drop")
    assert [(r.text, r.action) for r in report.sentences[0].rewrites] == [(reply, "drop")] * bool(reply)


def spanned(sentence, evidence):
    """A detector that marks the wrong words and names its evidence, as `support` does."""
    source = evidence.passages[0].text
    if (at := sentence.text.find("90 days")) < 0:
        return 0.0
    claim = Claim(sentence.start + at, sentence.start + at + 7, "90 days", 1.0, sentence.text)
    return Score(1.0, claims=(claim,), evidence=(Excerpt(0, 0, len(source), source),))


@pytest.mark.parametrize(
    ("source", "reply", "correct", "shown", "calls"),
    [
        ("Returns take 30 days.", "Returns take 30 days.", True, "Returns take 30 days.", 1),
        ("Returns take 30 days.", "Returns take 90 days or so.", True, "", 1),
        ("Returns take 30 days.", "Returns take ___.", True, "", 1),
        ("Returns take 30 days. Parking is free.", "Parking is free.", True, "", 1),
        ("Parking is free for 30 days.", "Returns take 30 days.", True, "", 0),
        ("Returns take 30 days.", "Returns take 30 days.", False, "", 0),
    ],
)
def test_a_wrong_value_is_put_right_from_a_source_on_the_same_thing(source, reply, correct, shown, calls):
    model = ScriptedGenerator(sample=lambda _: reply)
    mending = Guard(
        detector=ScriptedDetector(spanned), on_flag="repair", fallback="", repair=Repair(correct=correct)
    )
    assert mending.check("Returns take 90 days.", context=source, generator=model).text == shown
    assert [source in str(prompt) for prompt in model.sampled] == [True] * calls


def test_the_model_is_not_shown_the_wrong_words():
    model = ScriptedGenerator(sample=lambda _: "Returns take 30 days.")
    mending = Guard(detector=ScriptedDetector(spanned), on_flag="repair")
    mending.check("Tea is free. Returns take 90 days.", context="Returns take 30 days.", generator=model)
    assert '"Returns take ___."' in model.sampled[0].messages[-1]["content"]


def test_a_sentence_that_is_mostly_gap_is_not_filled_in():
    def mostly(sentence, evidence):
        claim = Claim(len("The shop "), len(sentence.text) - 1, sentence.text[9:-1], 1.0, sentence.text)
        return Score(1.0, claims=(claim,), evidence=(Excerpt(0, 0, 17, "The shop is open."),))

    model = ScriptedGenerator(sample=lambda _: "The shop is open.")
    mending = Guard(detector=ScriptedDetector(mostly), on_flag="repair")
    mending.check("The shop refunds the original card in cash.", context="The shop is open.", generator=model)
    assert not model.sampled


def test_a_failure_drops_the_sentence_and_is_reported():
    report, _ = check(f"{MIXED} {NEXT}", lambda _: 1 / 0)
    assert (report.text, "ZeroDivisionError" in report.error) == (NEXT, True)


def test_without_a_generator_or_with_rewriting_off_it_drops():
    assert guard().check(f"{MIXED} {NEXT}", context="x").text == NEXT
    report, model = check(f"{MIXED} {NEXT}", rewrite=False)
    assert (report.text, model.sampled) == (NEXT, [])


def test_the_generator_carries_on_from_the_rewrite():
    model = ScriptedGenerator(f"{MIXED} Those 9,000 are old.", f"{MIXED} {NEXT}", sample=lambda _: MENDED)
    assert "".join(guard().generate("?", generator=model, context="x")) == f"{MENDED} {NEXT}"
    assert [prompt.prefix for prompt in model.prompts] == ["", MENDED]


def test_streams_and_feeds_rewrite_too():
    settings = {"context": "x", "generator": ScriptedGenerator(sample=lambda _: MENDED)}
    answer, feed = f"{MIXED} {NEXT}", guard().feed(**settings)
    assert "".join(guard().stream(answer, **settings)) == f"{MENDED} {NEXT}"
    assert "".join(map(feed.push, answer)) == MENDED
    assert (feed.close(), feed.report) == (f" {NEXT}", guard().check(answer, **settings))


@pytest.mark.model
@pytest.mark.parametrize(("risk", "shown"), [(0.2, MENDED), (0.3, "")])
def test_a_piece_of_a_flagged_sentence_must_pass_clearly(risk, shown):
    strict = Guard(detector=ScriptedDetector({"9,000": 1.0, "1987": risk}), on_flag="repair", fallback="")
    assert (
        strict.check(MIXED, context="x", generator=ScriptedGenerator(sample=lambda _: MENDED)).text == shown
    )


@pytest.mark.model
def test_the_default_detector_finds_the_true_part_of_a_sentence():
    model = ScriptedGenerator(sample=lambda _: MENDED)
    source = "The museum opened in 1987. It shows 4,200 objects."
    mending = Guard(on_flag="repair", reviewer=False, repair=Repair(correct=False))
    assert mending.check(MIXED, context=source, generator=model).text == MENDED
    assert "1987" in str(model.sampled) and "9,000" not in str(model.sampled)


@pytest.mark.parametrize("opening", ["Sure! ", "Here is the sentence: ", "**Combined sentence:** "])
def test_a_preamble_is_no_part_of_a_rewrite(opening):
    assert check(f"{MIXED} {NEXT}", opening + MENDED)[0].text == f"{MENDED} {NEXT}"


@pytest.mark.parametrize("reply", ["It is.", f"**{MENDED} Really.**"])
def test_a_rewrite_that_says_nothing_or_leaves_a_mark_open_is_not_shown(reply):
    assert check(f"{MIXED} {NEXT}", reply)[0].text == NEXT


def test_a_rewrite_does_not_say_again_what_was_shown():
    answer = f"{MENDED} {MIXED} {NEXT} Entry is free on Mondays."
    model = ScriptedGenerator(lambda _: answer, sample=lambda _: answer)
    written = "".join(guard().generate("?", generator=model, context="x"))
    assert written == check(answer)[0].text == answer.replace(f"{MIXED} ", "")
    assert [prompt.prefix for prompt in model.prompts] == ["", f"{MENDED} {NEXT}"]


def test_what_a_rewrite_left_out_is_no_repeat():
    model = ScriptedGenerator(f"{MIXED} x", " The museum shows objects.", sample=lambda _: MENDED)
    assert "".join(guard().generate("?", generator=model, context="x")).endswith("shows objects.")
