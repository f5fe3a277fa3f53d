"""Measure the guard with and without a reviewer, by recording the real requests and replaying their replies.

Run it once. It writes the requests that have no reply to FOLDER/missing/, without labels or scores. Have a
model answer each of those files in a .jsonl file of FOLDER/replies/, and run it again. The checker's scores
are kept in FOLDER, so only the first run loads it. With --reuse, replies that were recorded at a low review
threshold serve every higher one.
"""

import argparse
import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.recorded import RecordedReviewer, RememberingSupport
from benchmarks.timing import shuffled, table, tokens
from halluguard import Guard
from halluguard.evaluation import metrics
from halluguard.evaluation.cases import measure_cases
from halluguard.evaluation.outcomes import Outcomes, Pair
from halluguard.models.generators import as_generator
from halluguard.review.trust import CASES, mistakes, trial, trial_reply
from halluguard.rows import Row
from halluguard.testing import ScriptedReviewer
from halluguard.text.language import is_foreign

TOKENS_A_SECOND, REVIEW_SECONDS = 50, 0.6


def figures(pairs: Sequence[Pair]) -> dict[str, str]:
    answers, sentences = Outcomes.of_answers(pairs), Outcomes.of_sentences(pairs)
    weights, cases = (
        np.ones(len(answers.bad)),
        [pair for pair in pairs if pair[0].must_flag + pair[0].must_keep],
    )
    errors = [  # the sentences that each one lies in
        [s for s in report.sentences if s.start < end and start < s.end]
        for row, report in pairs
        for start, end in row.spans or ()
    ]
    found = {
        "correct answers untouched": [report.text == row.response for row, report in pairs if row.label == 0],
        "errors caught": [any(not s.ok for s in error) for error in errors],
        "errors reviewed": [any(s.reviewed for s in error) for error in errors],
        "bad answers flagged": answers.flagged[answers.bad],
        "good sentences flagged": sentences.flagged[~sentences.bad],
        "cases right": [not measure_cases([pair]).failed for pair in cases],
        "sentences reviewed": [verdict.reviewed for _, report in pairs for verdict in report.sentences],
        "answers with a review": [report.usage.reviews > 0 for _, report in pairs],
    }
    shown = {name: f"{np.mean(x):.1%} ({sum(x)}/{len(x)})" for name, x in found.items() if len(x)}
    shown["reviews an answer"] = f"{mean(report.usage.reviews for _, report in pairs):.2f}"
    if answers.bad.any() and not answers.bad.all():
        shown["balanced accuracy"] = f"{metrics.balanced_accuracy(answers.bad, answers.flagged)(weights):.1%}"
        f1, tasks = (
            metrics.f1(answers.bad, answers.flagged),
            np.array([pairs[i][0].task for i in answers.answers]),
        )
        shown["response F1"] = f"{f1(weights):.1%}"
        shown |= {f"F1, {task}": f"{f1(weights * (tasks == task)):.1%}" for task in sorted(set(tasks) - {""})}
    return shown


def replay(options: argparse.Namespace, rows: Sequence[Row]) -> None:
    detector = RememberingSupport(options.folder)
    reviewer = RecordedReviewer(options.folder, reuse=options.reuse)

    def run(guard: Guard) -> Iterator[Pair]:
        for number, row in enumerate(rows, 1):
            yield row, guard.check(row.response, context=row.evidence)
            if number % 25 == 0 or number == len(rows):
                detector.save()

    pairs = list(run(Guard(detector=detector, reviewer=False)))
    columns = {"alone": figures(pairs)}
    for threshold in options.review_threshold or [detector.review_threshold]:
        detector.review_threshold = threshold
        pairs = list(run(Guard(detector=detector, reviewer=reviewer)))
        columns[f"reviewed from {threshold:g}"] = figures(pairs)
    lines = [[name, *(column[name] for column in columns.values())] for name in columns["alone"]]
    table([f"{len(rows)} answers", *columns], lines)
    if options.show:
        show_mistakes(pairs)
    print("Requests:", dict(reviewer.counts), *reviewer.write_missing(), sep="\n")


def show_mistakes(pairs: Sequence[Pair]) -> None:
    for row, report in pairs:
        for verdict in report.sentences:
            quoted = any(quote in verdict.text or verdict.text in quote for quote in row.must_flag)
            if bool(row.is_bad(verdict.start, verdict.end) or quoted) == (verdict.action == "keep"):
                print(row.id, verdict.status, verdict.reviewed, verdict.risk, verdict.text, verdict.reason)


class _SlowReviewer(ScriptedReviewer):
    def reply(self, messages: Sequence[object]) -> str:
        time.sleep(REVIEW_SECONDS)
        return super().reply(messages)


def _paced(row: Row) -> Iterator[str]:
    start = time.perf_counter()
    for number, token in enumerate(tokens(row.response), 1):
        time.sleep(max(start + number / TOKENS_A_SECOND - time.perf_counter(), 0))
        yield token


def timed(rows: Sequence[Row], folder: Path | None) -> None:
    """In real time, with a scripted reviewer that takes as long as a fast model.

    With a folder, the checker's scores come from there and take no time, so answers can run side by side.
    """
    guard = Guard(detector=RememberingSupport(folder) if folder else "support", reviewer=_SlowReviewer())
    for row in rows if folder else rows[:1]:
        guard.replace(reviewer=False).check(row.response, context=row.evidence)
    trial(as_generator(guard.reviewer), timeout=30).done.wait()  # it comes once in a process

    def measure(row: Row) -> tuple[float, float, float, int]:
        start, guarded = time.perf_counter(), guard.stream(_paced(row), context=row.evidence)
        arrivals = [time.perf_counter() - start for _ in guarded]
        plain = len(tokens(row.response)) / TOKENS_A_SECOND
        return plain, time.perf_counter() - start, arrivals[0], guarded.report.usage.reviews

    with ThreadPoolExecutor(16 if folder else 1) as pool:
        plain, seconds, first, reviews = map(mean, zip(*pool.map(measure, rows), strict=True))
    header = ["unguarded, s", "guarded, s", "ratio", "first text, s", "reviews an answer"]
    table(header, [[f"{value:.2f}" for value in (plain, seconds, seconds / plain, first, reviews)]])


def trust(name: str) -> None:
    reply = trial_reply(as_generator(name))
    print(f"{reply}\n\n{name} got wrong or left out {mistakes(reply)} of {len(CASES)} known cases.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.review", description=__doc__)
    parser.add_argument("file", nargs="?", help="labelled rows, or cases")
    parser.add_argument("folder", nargs="?", type=Path, help="for requests, replies and the checker's scores")
    parser.add_argument("--rows", type=int, help="take this many, by a fixed shuffle")
    parser.add_argument("--foreign", action="store_true", help="take only answers that are not in English")
    parser.add_argument("--review-threshold", type=float, nargs="+", help="0 sends every scored sentence")
    parser.add_argument("--reuse", action="store_true", help="answer new requests from recorded opinions")
    parser.add_argument("--show", action="store_true", help="list the sentences on the wrong side")
    parser.add_argument(
        "--timed", action="store_true", help="only time streams; with no folder, the checker too"
    )
    parser.add_argument("--trust", metavar="MODEL", help="only give this model the known cases")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.trust:
        return trust(options.trust)
    if not options.file or not (options.folder or options.timed):
        parser.error("Give a file and a folder.")
    rows = [row for row in shuffled(options.file) if not options.foreign or is_foreign(row.response)]
    rows = rows[: options.rows]
    return timed(rows, options.folder) if options.timed else replay(options, rows)


if __name__ == "__main__":
    main()
