"""Time the guard beside its baselines, in one run.

python -m benchmarks FILE [SECTION...]

FILE holds answers with their evidence. The sections are listed below, and by default all of them run.
"""

import sys

from benchmarks import footprint, interfaces, load, speed
from benchmarks.timing import check, shuffled
from halluguard import Guard

SECTIONS = {
    "whole": speed.whole,
    "streamed": speed.streamed,
    "paced": speed.paced,
    "evidence": load.long_evidence,
    "concurrent": load.concurrent,
    "start": footprint.start,
    "memory": footprint.memory,
    "detectors": interfaces.detectors,
}


def main(file: str = "", *sections: str) -> None:
    if not file or not SECTIONS.keys() >= set(sections):
        sys.exit(f"{__doc__}\n{', '.join(SECTIONS)}")
    guard, rows = Guard(), shuffled(file)
    guard.detector.load()
    check(guard, rows[-1])
    for name in sections or SECTIONS:
        SECTIONS[name](guard, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
