"""The CPU time that each method takes for a claim."""

from collections.abc import Sequence
from time import process_time
from typing import get_args

from halluguard import Guard
from halluguard.detectors.halluse import HalluSE, Method
from halluguard.models.generators import TransformersGenerator
from halluguard.rows import Row


def speed(rows: Sequence[Row], name: str) -> None:
    model = TransformersGenerator(name, seed=0)
    for method in get_args(Method):
        guard = Guard(detector=HalluSE(model, method=method))
        guard.detector.load()
        guard.check("Rome is in Italy.")  # reads the examples, and measures the lean
        start = process_time()
        reports = guard.check_many([{"response": row.response} for row in rows])
        seconds, calls = process_time() - start, sum(report.usage.calls for report in reports)
        print(f"{method}: {seconds / len(rows):.2f} s and {calls / len(rows):.1f} calls a claim")
