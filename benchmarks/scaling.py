"""How processor time grows when the input is ten times the size. Linear growth gives a ratio of 10 or less.

    python -m benchmarks.scaling [CHARACTERS]

First the default guard, on ordinary text. Then the rules alone, which are where a pattern could backtrack,
on text that repeats one awkward unit.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from random import Random

from halluguard import Guard
from halluguard.detectors.exact import Facts
from halluguard.evidence.messages import Message, read_messages
from halluguard.evidence.records import record_snippets
from halluguard.evidence.snippets import prose_snippets
from halluguard.rows.cells import split_at_pipes
from halluguard.testing import ScriptedDetector
from halluguard.text.reading import plain
from halluguard.values.scan import find_quantities

AWKWARD = [
    *"a1 \n\t.,*_`[(<>|#\"'\\${-/@:😀\u0301\xa0",
    *("1,", "1.", "1 ", "1-", "a.", "a-", "a@", "a_", "A ", "$1 ", "[1]", "one ", "one and ", "May 1 "),
    *("- ", "> ", "1. ", "- a\n", "| a ", "|a|\n", "|-", "# a\n", "a:\n", "```\n", "**a", "<think>", "<b>"),
    *("It is 90. ", "Hi, ", "http://a/", "www.", "\\frac{", "\\(a", "1\xa0000", '{"a":', "Context: ", "a? "),
]
_STEEP = 12
_GUARD = Guard(detector=ScriptedDetector("90"))


def _answer(text: str) -> object:
    return _GUARD.check(text, context="Evidence.")


def _stream(text: str) -> object:
    return list(_GUARD.stream((text[at : at + 50] for at in range(0, len(text), 50)), context="Evidence."))


def _evidence(text: str) -> object:
    snippets = record_snippets(f'["{plain(text)}"]') or prose_snippets(text)
    return Facts(["\n".join(snippet.text for snippet in snippets)]).check("It costs $12 in total.")


def _prompt(text: str) -> object:
    evidence = read_messages([Message("user", text)])
    return _GUARD.check("Sure! It is 90.", context=evidence, prompt=text), Facts(["Evidence."], text)


READERS: dict[str, Callable[[str], object]] = {
    "answer": _answer,
    "stream": _stream,
    "evidence": _evidence,
    "prompt": _prompt,
    "quantities": find_quantities,
    "cell": split_at_pipes,
}


def repeated(unit: str, characters: int) -> str:
    return unit * (characters // len(unit))


def _seconds(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def _facts(count: int, random: Random) -> list[str]:
    """New sentences each time, so that nothing is answered from a cache."""
    goods = ("chair", "lamp", "kettle", "bicycle", "mirror", "tent", "printer", "sofa")
    return [
        f"The {random.choice(goods)} in aisle {random.randrange(10**4)} costs ${random.randrange(10**3)}."
        for _ in range(count)
    ]


def _ordinary() -> None:
    guard, random = Guard(), Random(0)

    def run(sentences: int, facts: int) -> float:
        evidence = _facts(facts, random)
        return _seconds(partial(guard.check, " ".join(evidence[:sentences]), context=" ".join(evidence)))

    run(10, 100)
    usual = sum(run(10, 100) for _ in range(3)) / 3
    for name, sizes in (("answer", (100, 100)), ("evidence", (10, 1000)), ("both", (100, 1000))):
        print(f"default guard, {name} ten times the size: {run(*sizes) / usual:.1f}")


def _growth(reader: Callable[[str], object], unit: str, characters: int) -> tuple[float, int, str]:
    """The ratio, and the smaller size.

    A line that outgrows a table row is read another way, which is a step and not a slope. So a steep ratio is
    taken again, from the larger size.
    """
    small, large = (_seconds(partial(reader, repeated(unit, characters * times))) for times in (1, 10))
    if large < 0.01:  # too quick to time
        return 0.0, characters, unit
    if large > _STEEP * small:
        characters, small, large = (
            10 * characters,
            large,
            _seconds(partial(reader, repeated(unit, characters * 100))),
        )
    return large / small, characters, unit


def main(characters: str = "4000") -> None:
    _ordinary()
    for name, reader in READERS.items():
        ratio, size, unit = max(_growth(reader, unit, int(characters)) for unit in AWKWARD)
        worst = (
            f"at most {ratio:.1f}, for {unit!r} from {size:,} characters" if ratio else "too quick to time"
        )
        print(f"{name}: {worst}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
