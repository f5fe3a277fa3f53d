"""The default guard, with the shipped weights."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from halluguard import Guard
from halluguard.detectors import Support
from halluguard.detectors.base import resume
from halluguard.detectors.support.briefing import PairBuilder
from halluguard.detectors.support.scorer import SupportScorer
from halluguard.evidence.passages import read_evidence
from halluguard.models.checker.loading import Checker, load_checker
from halluguard.models.checker.manifest import SHIPPED, Manifest
from halluguard.models.checker.pair import Judgement
from halluguard.models.devices import best_device
from halluguard.models.embedder import embedder
from halluguard.text.smalltalk import quotes_the_user
from halluguard.text.split.splitter import split

pytestmark = pytest.mark.model

SHOP = [
    "The Norra workshop is open from Monday to Friday.",
    "Bicycles can be returned within 30 days of delivery. Refunds go to the original payment card.",
]
ANSWER = (
    "Happy to help! You can return a bicycle within 45 days. The refund goes back to the card you paid with."
)
KETTLES = [
    "The Orla is a steel kettle. It holds two litres.",
    "The Venn is a glass kettle. It has a blue light.",
]
LONG = "The Orla is " + "a very shiny and " * 32 + "steel kettle."


@pytest.fixture(scope="module")
def guard():
    return Guard()


def test_a_wrong_number_is_withheld_with_its_span_reason_and_source(guard):
    report = guard.check(ANSWER, context=SHOP, prompt="Can I return a bicycle?")
    assert [s.status for s in report.sentences] == ["no_claim", "flagged", "supported"]
    wrong = report.sentences[1]
    assert wrong.reason == "45 days: the source says 30 days"
    assert [ANSWER[claim.start : claim.end] for claim in wrong.claims] == ["45 days"]
    source = wrong.evidence[0]
    assert SHOP[source.passage][source.start : source.end] == source.text and "30 days" in source.text


def test_the_unsupported_half_of_a_sentence_is_named(guard):
    answer = "The workshop is open from Monday to Friday, and serves free espresso to visitors."
    (sentence,) = guard.check(answer, context=SHOP).sentences
    named = " ".join(claim.text for claim in sentence.claims)
    assert sentence.status == "flagged" and "espresso" in named and "Monday" not in named


@pytest.mark.parametrize(
    ("context", "prompt", "right", "wrong"),
    [
        (
            KETTLES,
            "",
            "The Orla is a kettle. It holds two litres.",
            "The Venn is a kettle. It holds two litres.",
        ),
        (KETTLES, "", "The Venn has:\n- a blue light", "The Orla has:\n- a blue light"),
        (KETTLES, "Which kettle is made of glass?", "The Venn.", "The Orla."),
        (SHOP, "Can I return it within 90 days?", "No, the limit is 30 days.", "Yes, you have 90 days."),
        (
            SHOP,
            "I was told that delivery is free.",
            "You were told that delivery is free.",
            "Delivery is free.",
        ),
        (
            {"trains": [{"id": "T1", "platform": 4}, {"id": "T2", "platform": 9}]},
            "",
            "Train T2 leaves from platform 9.",
            "Train T2 leaves from platform 4.",
        ),
        (
            "Tea costs $3. Cake costs $5.",
            "",
            "| Item | Price |\n|---|---|\n| Tea | $3 |",
            "| Item | Price |\n|---|---|\n| Tea | $5 |",
        ),
    ],
)
def test_a_sentence_is_read_in_its_context(guard, context, prompt, right, wrong):
    assert guard.check(right, context=context, prompt=prompt).text == right
    assert guard.check(wrong, context=context, prompt=prompt).sentences[-1].status == "flagged"


def test_the_fact_at_the_end_of_100_000_words_is_found(guard):
    filler = " ".join(
        f"Notice {n} says that suggestions about the text of this handbook are collected by the regional "
        "office, discussed before every reprint, and then kept in the archive for all who wish to read them."
        for n in range(3100)
    )
    context = f"{filler} Staff may take a sabbatical of three months."
    answer = "You can take a three-month sabbatical. You can take a sabbatical of two years."
    right, wrong = guard.check(answer, context=context).sentences
    assert (right.status, wrong.status) == ("supported", "flagged")
    assert right.evidence[0].start == len(filler) + 1


def test_streams_batches_threads_and_passage_order_agree_with_check(guard):
    expected = guard.check(ANSWER, context=SHOP)
    stream = guard.stream(iter(ANSWER), context=SHOP)
    assert "".join(stream) == expected.text and stream.report == expected
    rows = [{"response": "The Orla is steel.", "context": KETTLES}, {"response": ANSWER, "context": SHOP}]
    assert guard.check_many(rows)[1] == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: guard.check(ANSWER, context=SHOP), range(4))) == [expected] * 4
    reordered = guard.check(ANSWER, context=SHOP[::-1])
    assert [s.risk for s in reordered.sentences] == [s.risk for s in expected.sentences]


def test_the_gpu_runtime_agrees_with_the_int8_one():
    """On a machine without a GPU, the same code runs on the CPU."""
    from halluguard.models.checker.network import Network
    from halluguard.models.checker.torch_runtime import TorchRuntime

    briefer = PairBuilder(read_evidence(SHOP), embedder())
    pairs = [briefer.brief(sentence).pair for sentence in split(ANSWER)]
    batched = Checker(Manifest.load(SHIPPED), TorchRuntime(Network.load(SHIPPED), best_device()))
    expected = [found.risk for found in load_checker(SHIPPED, "cpu")(pairs)]
    assert [found.risk for found in batched(pairs)] == pytest.approx(expected, abs=0.05)


def test_a_device_that_is_not_there_never_passes_a_claim():
    report = Guard(detector=Support(device="cuda:99")).check(ANSWER, context=SHOP)
    assert 'device="cpu"' in report.error and "bicycle" not in report.text


def test_once_cached_it_starts_offline_and_without_torch(monkeypatch):
    Support(device="cpu").load()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    code = (
        "import sys, halluguard; from halluguard.detectors import Support\n"
        "guard = halluguard.Guard(detector=Support(device='cpu'))\n"
        "print(guard.check('Tea costs $3.', context='Tea costs $3.').ok, 'torch' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True False\n"
    )


def test_offline_with_nothing_cached_names_the_fix(monkeypatch, tmp_path, scratch_cache):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    result = subprocess.run([sys.executable, "-m", "halluguard.cli", "demo"], capture_output=True, text=True)
    assert result.returncode == 2 and "Run once with a network" in " ".join(result.stderr.split())


class SecondThoughts:
    """A checker that doubts each claim the first time that it sees it."""

    def __init__(self, **settings):
        self.manifest, self.pairs = Manifest("base", None, None, **settings), []

    def __call__(self, pairs):
        seen = {pair.claim for pair in self.pairs}
        self.pairs += pairs
        return [Judgement(0.1 if pair.claim in seen else 0.6, True, []) for pair in pairs]


class Fixed(SecondThoughts):
    """A checker that gives every claim the same risk."""

    def __init__(self, risk, **settings):
        super().__init__(**settings)
        self.risk = risk

    def __call__(self, pairs):
        self.pairs += pairs
        return [Judgement(self.risk, True, []) for _ in pairs]


def scored(checker, text, context, student=None, prompt=None):
    scorer = SupportScorer(read_evidence(context, prompt), checker, student)
    steps, results = scorer.score(split(text)), None
    while not isinstance(calls := resume(steps, results), StopIteration):
        results = calls[0].model([call.input for call in calls])
    return calls.value


def test_a_sentence_about_to_be_flagged_is_read_again_with_more_evidence():
    context = [" ".join(SHOP + KETTLES) + f" Shelf {n} holds the spare parts for lamps." for n in range(6)]
    twice, once = SecondThoughts(second_look=0.5), SecondThoughts()
    assert 0.1 < scored(twice, "The Orla is a steel kettle.", context)[0].risk < 0.5
    assert len(twice.pairs[1].premise) > len(twice.pairs[0].premise)
    assert scored(once, "The Orla is a steel kettle.", context)[0].risk == pytest.approx(0.6)


def test_a_hopeless_sentence_gets_no_second_look():
    context = [" ".join(SHOP + KETTLES) + f" Shelf {n} holds the spare parts for lamps." for n in range(6)]
    scored(checker := Fixed(0.95, second_look=0.5), "The Orla is a steel kettle.", context)
    assert len(checker.pairs) == 1


@pytest.mark.parametrize(("guess", "risk", "asked"), [(0.01, 0.01, 0), (0.06, 0.3, 1), (0.99, 0.3, 1)])
def test_the_student_settles_only_what_it_is_sure_is_supported(guess, risk, asked):
    checker, student = Fixed(0.3), Fixed(guess, threshold=0.05)
    (score,) = scored(checker, "The Orla is made of steel.", KETTLES, student)
    assert (score.risk, len(checker.pairs)) == (pytest.approx(risk), asked)


@pytest.mark.parametrize(
    ("text", "context", "prompt"),
    [
        ("Returns take 45 days.", SHOP, None),
        ("Parking is free.", SHOP, "Parking is free."),
        ("The ferry is free.", [], None),
        (LONG, [f"{LONG} Shelf {n} holds it." for n in "ABC"], LONG.replace(".", "?")),
    ],
    ids=["a value that no source has", "the user's word", "no sources", "too long"],
)
def test_the_student_never_sees_a_sentence_that_is_already_in_doubt(text, context, prompt):
    checker, student = Fixed(0.6), Fixed(0.0, threshold=0.05)
    assert all(score.risk > 0.5 for score in scored(checker, text, context, student, prompt))
    assert not student.pairs


def test_a_value_that_no_source_has_raises_the_odds_and_is_put_to_the_reviewer():
    wrong, right = scored(SecondThoughts(decisive_odds=2), "Returns take 45 days. They take 30 days.", SHOP)
    assert (wrong.risk, wrong.doubt) == (pytest.approx(0.75), True)
    assert (right.risk, right.doubt) == (pytest.approx(0.6), False)


@pytest.mark.parametrize(
    ("answer", "ok"),
    [
        ("I'm sorry, but I have no documents, so I can't tell you when the ferry sails.", True),
        ("I have no information on that, but the ferry is free.", False),
        ("There is no fee to confirm your booking.", False),
        ("There is no charge for the documents.", False),
        ("I do not charge for documents.", False),
        ("The documents do not mention a fare because the ferry is free.", False),
    ],
)
def test_with_no_sources_only_a_plain_refusal_passes(guard, answer, ok):
    assert guard.check(answer, context=[], prompt="When does the ferry sail?").ok == ok


@pytest.mark.parametrize(
    ("prompt", "quotes"),
    [
        ("Hello. The lid is cracked.", True),
        ("I never said the lid is cracked.", False),
        ("What if the lid is cracked?", False),
    ],
)
def test_only_a_whole_sentence_counts_as_the_users_own_words(prompt, quotes):
    assert quotes_the_user("You said that the lid is cracked.", prompt) == quotes


@pytest.mark.parametrize("answer", ["Let me check the ferry times.", "Which port are you leaving from?"])
def test_a_plan_or_a_question_needs_no_source(guard, answer):
    assert guard.check(answer, context=[], prompt="When does the ferry sail?").text == answer
