"""The cheap question: is this claim true? The log-probabilities of one token give the answer."""

import math
import threading
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from halluguard.detectors.halluse.entropy import UNSURE, Doubt
from halluguard.models.generators.base import Chunk, Generator, Prompt
from halluguard.text.quoting import inert

THRESHOLD = 0.3

# Odds are in nats. The first two were chosen on FEVER claims, with SmolLM2-1.7B-Instruct. To see what other
# values cost, run `python -m benchmarks.halluse fit`. The next two are set by hand.
_AT_THRESHOLD = -0.25  # the corrected odds of "True" whose risk is the default threshold
_SLOPE = 1.3
_OPEN = 0.1  # odds this near the threshold leave a claim open
_PROBE_WEIGHT = 1.0  # how far the probes can move an open claim's odds, from one extreme to the other
_CERTAIN = 8.0  # servers list only the likeliest tokens, so longer odds cannot be read

# A subject, with something true and something false of it. A model with no lean would split them evenly.
REFERENCES = (
    ("Jane Austen", "wrote Persuasion", "wrote Middlemarch"),
    ("The Danube", "flows through Budapest", "flows through Prague"),
    ("Alfred Hitchcock", "was born in 1899", "was born in 1912"),
    ("Nintendo", "is based in Kyoto", "was founded in South Korea"),
    ("Frida Kahlo", "was a Mexican painter", "was a Spanish singer"),
    ("Casablanca", "stars Ingrid Bergman", "was directed by Orson Welles"),
    ("Roger Federer", "has won Wimbledon", "is left-handed"),
    ("Titan", "is a moon of Saturn", "has no atmosphere"),
)
_LEAST_GAP = 1.0  # between the true references' mean odds and the false ones'; with less, the model guesses


@dataclass(frozen=True, slots=True)
class Belief:
    """The odds that a model gives a claim, less its lean."""

    odds: float

    @property
    def is_open(self) -> bool:
        return abs(self.odds - _AT_THRESHOLD) < _OPEN

    def doubt(self, probed: float | None = None) -> Doubt:
        """`probed` is the risk that any probes gave. Probes that show only ignorance change nothing."""
        odds = self.odds if probed is None else self.odds + _PROBE_WEIGHT * (UNSURE - probed)
        risk = THRESHOLD / (THRESHOLD + (1 - THRESHOLD) * math.exp(_SLOPE * (odds - _AT_THRESHOLD)))
        if risk > UNSURE:
            return Doubt(risk, "the model contradicts this")
        return Doubt(risk, "the model does not know whether this is true")


def one_word(generator: Generator, messages: Sequence[dict[str, str]], max_tokens: int) -> Prompt:
    """Only the first token is read. Some servers refuse so low a cap, or return no text under it."""
    limit = 1 if generator.in_process else max_tokens
    return Prompt(tuple(messages), temperature=0.0, max_tokens=limit, logprobs=True)


def true_or_false(claim: str) -> list[dict[str, str]]:
    """The claim stands alone, as the references do, since anything before it would change the lean."""
    return [{"role": "system", "content": "Answer True or False."}, {"role": "user", "content": inert(claim)}]


def odds_of(reply: Chunk, word: str = "true", rival: str = "false") -> float | None:
    """Of one first word against another. None without log-probabilities, or if neither word is likely."""
    likely = reply.tokens[0].likely if reply.tokens else ()
    ours, theirs = (
        sum(math.exp(min(logprob, 0)) for text, logprob in likely if text.strip().lower() == wanted)
        for wanted in (word, rival)
    )
    if not ours + theirs >= 0.5:
        return None
    floor = math.exp(-_CERTAIN)
    return math.log(max(ours, floor) / max(theirs, floor))


@dataclass(slots=True)
class _Measurement:
    lock: threading.Lock = field(default_factory=threading.Lock)
    done: bool = False
    lean: float | None = None


_measurements: dict[Hashable, _Measurement] = {}


def leans(models: list[tuple[Generator, int]]) -> list[float | None]:
    """Each model's lean to "True", or None if its answers are of no use. It is measured once in a process."""
    return [_lean(generator, max_tokens) for generator, max_tokens in models]


def _lean(generator: Generator, max_tokens: int) -> float | None:
    key, new = generator.identity or id(generator), _Measurement()
    kept = _measurements.setdefault(key, new)
    if kept is new and not generator.identity:
        weakref.finalize(generator, _measurements.pop, key, None)
    with kept.lock:
        if not kept.done:
            kept.lean, kept.done = _measure(generator, max_tokens), True
    return kept.lean


def _measure(generator: Generator, max_tokens: int) -> float | None:
    claims = [f"{subject} {said}." for subject, *both in REFERENCES for said in both]
    first, *rest = (one_word(generator, true_or_false(claim), max_tokens) for claim in claims)
    replies = generator.sample([first])
    if odds_of(replies[0]) is None:  # a model without log-probabilities is spared the rest
        return None
    odds = [found for found in map(odds_of, replies + generator.sample(rest)) if found is not None]
    if len(odds) < len(claims) or fmean(odds[::2]) - fmean(odds[1::2]) < _LEAST_GAP:
        return None
    return fmean(odds)
