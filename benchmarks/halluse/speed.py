"""What batching saves, and what HalluSE adds to generation. Each pair of timings is taken in turn."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

from halluguard import Guard, Repair
from halluguard.detectors import HalluSE
from halluguard.detectors.base import Call
from halluguard.engine.drivers import perform_together, run_steps
from halluguard.evidence.passages import Evidence
from halluguard.models.generators import Prompt, TransformersGenerator
from halluguard.text.split.splitter import split

ANSWERS = (
    ("Who was Marie Curie?", "Marie Curie was a Polish physicist who won the Nobel Prize in 1903."),
    ("What is the Louvre?", "The Louvre, a museum in Paris, opened in 1793 and houses the Mona Lisa."),
)
REQUESTS = ("Write two short sentences about Paris.", "Write two short sentences about Isaac Newton.")
MAX_TOKENS = 60


def speed(name: str) -> None:
    """Each side has its own caches and keeps them between calls, so neither reads the examples again."""
    batched = TransformersGenerator(name, seed=0)
    single, writer = (TransformersGenerator(batched.model, batched.tokenizer, seed=0) for _ in range(2))
    HalluSE(batched).load()
    for generator in (batched, single):
        _score(HalluSE(generator), "Where is Rome?", "Rome is in Italy.", [])

    together = alone = 0.0
    for prompt, answer in ANSWERS:
        calls: list[Call] = []
        together += _seconds(_score, HalluSE(batched), prompt, answer, calls)
        alone += _seconds(_one_at_a_time, calls, single)
    print(f"batched {together:.1f} s, one call at a time {alone:.1f} s: {alone / together:.1f} times faster")

    plain = guarded = 0.0
    for request in REQUESTS:
        plain += _seconds(list, writer.stream(Prompt.asking(request, max_tokens=MAX_TOKENS)))
        guarded += _seconds(_generate, batched, request)
    print(f"plain {plain:.1f} s, SHARS {guarded:.1f} s: {guarded / plain:.1f} times as long")


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    start = perf_counter()
    work(*arguments)
    return perf_counter() - start


def _score(detector: HalluSE, prompt: str, answer: str, made: list[Call]) -> None:
    """Score as a guard would, and note the calls."""
    scorer = detector.at_threshold(detector.threshold).start(Evidence(prompt=prompt))

    def perform(calls: list[Call]) -> list[Any] | Exception:
        made.extend(calls)
        return perform_together([calls])[0]

    run_steps(scorer.score_claims(list(split(answer))), perform)


def _one_at_a_time(calls: Sequence[Call], generator: TransformersGenerator) -> None:
    for call in calls:
        (generator.sample if isinstance(call.input, Prompt) else call.model)([call.input])


def _generate(generator: TransformersGenerator, request: str) -> None:
    """With "report" nothing is rejected, and no probe is saved by stopping early."""
    guard = Guard(detector="halluse", on_flag="report", repair=Repair(max_tokens=MAX_TOKENS))
    with guard.generate(request, generator=generator) as stream:
        print(f"  {''.join(stream)!r}: {stream.report.usage}")
