"""Measure `check_call` on agents' real conversations, and `check_data` on labelled objects.

A conversation has `messages` and `solved`. An object has `value`, `schema`, `context`, `prompt`, `kind`, and
the JSON Pointers of its `bad` fields. Reviews are recorded and replayed as in `benchmarks.review`.
"""

import argparse
import json
import logging
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from random import Random
from statistics import quantiles
from typing import Any, NamedTuple

from benchmarks.recorded import RecordedReviewer, RememberingSupport
from benchmarks.timing import table
from halluguard import Guard, Report
from halluguard.rows.columns import Columns
from halluguard.rows.formats import read_records
from halluguard.testing import ScriptedDetector

Tally = dict[str, list[bool]]

_SHAPES = {  # of a whole value in the arguments' JSON, known without the product's help
    "date": re.compile(r'(?<=")\d{4}-\d\d-\d\d(?=")'),
    "identifier": re.compile(r'(?<=")(?!\d{4}-\d\d-)(?=[^"]*\d)[\w#@.-]{5,}(?="(?!:))'),
    "amount": re.compile(r'(?:(?<=amount": )|(?<=price": ))[1-9][\d.]*'),
}


class Call(NamedTuple):
    task: dict[str, Any]
    messages: list[dict[str, Any]]
    name: str
    arguments: str

    def check(self, guard: Guard) -> Report:
        return guard.check_call(self.name, self.arguments, messages=self.messages)


def calls_of(task: dict[str, Any]) -> Iterator[Call]:
    for index, message in enumerate(task["messages"]):
        for function in (call["function"] for call in message.get("tool_calls") or ()):
            arguments = json.dumps(json.loads(function["arguments"]))
            yield Call(task, task["messages"][:index], function["name"], arguments)


def altered(value: str, kind: str, random: Random) -> str:
    if kind == "date":
        return str(date.fromisoformat(value) + timedelta(random.choice([-30, -7, -2, -1, 1, 2, 3, 7, 30])))
    if kind == "amount":
        return f"{float(value) + random.choice([1, 5, 10, 25, 90, 100, float(value)]):g}"
    at = random.choice([at for at, character in enumerate(value) if character.isdigit()])
    return value[:at] + random.choice("0123456789".replace(value[at], "")) + value[at + 1 :]


def alterations(call: Call) -> Iterator[tuple[str, Call]]:
    """For each kind of value in a call, the call with one of them changed."""
    random = Random(f"{call.task['id']} {len(call.messages)} {call.arguments}")
    results = " ".join(message["content"] or "" for message in call.messages if message["role"] == "tool")
    for kind, shape in _SHAPES.items():
        if not (found := list(shape.finditer(call.arguments))):
            continue
        value = random.choice(found)
        changes = {f"{kind} altered": altered(value[0], kind, random)}
        like = re.sub(r"\d", r"\\d", re.escape(value[0]))
        others = sorted({each for each in re.findall(f'"({like})"', results) if each not in call.arguments})
        if others and kind == "identifier" and not re.match("get|find|search|list", call.name):
            changes["another real identifier in an action"] = random.choice(others)
        for name, new in changes.items():
            text = call.arguments[: value.start()] + new + call.arguments[value.end() :]
            yield name, call._replace(arguments=text)


def measure_calls(guard: Guard, tasks: Sequence[dict[str, Any]], show: bool) -> Tally:
    tally: Tally = defaultdict(list)
    for task in tasks:
        reports = [(call, call.check(guard)) for call in calls_of(task)]
        if not task["solved"]:
            tally["failed tasks with a call stopped"].append(not all(report.ok for _, report in reports))
            continue
        for call, report in reports:
            tally["real calls that pass"].append(report.ok)
            tally["real calls with a review"].append(report.usage.reviews > 0)
            if show and not report.ok:
                print("STOPPED", task["id"], len(call.messages), call.name, *_faults(report))
            for name, changed in alterations(call):
                stopped = not changed.check(guard).ok
                tally[f"stopped: {name}"].append(stopped)
                if name.endswith("altered"):
                    tally["stopped: all altered"].append(stopped)
                if show and not stopped:
                    print("RAN", name, task["id"], len(call.messages), call.name, changed.arguments[:300])
    return tally


def measure_data(guard: Guard, cases: Sequence[dict[str, Any]], show: bool) -> Tally:
    tally: Tally = defaultdict(list)
    for case in cases:
        report = guard.check_data(
            case["value"], **{key: case[key] for key in ("context", "prompt", "schema")}
        )
        flagged = {verdict.path for verdict in report.sentences if not verdict.ok}
        tally["wrong fields caught"] += [path in flagged for path in case["bad"]]
        if not case["bad"]:
            tally["correct objects untouched"].append(report.ok)
        if case["kind"] == "decision":
            tally["decisions untouched"].append(report.ok)
        tally["objects with a review"].append(report.usage.reviews > 0)
        if show and flagged != set(case["bad"]):
            print(case["id"], "missed:", set(case["bad"]) - flagged or "-", *_faults(report, case["bad"]))
    return tally


def timed(tasks: Sequence[dict[str, Any]]) -> None:
    """Calls whose arguments are all identifiers, with a detector that shows whether it was started."""
    guard, times = Guard(detector=(detector := ScriptedDetector())), []
    for call in (call for task in tasks for call in calls_of(task)):
        values = json.loads(call.arguments).values()
        if values and all(isinstance(v, str) and _SHAPES["identifier"].search(f'"{v}"') for v in values):
            start = time.thread_time()
            call.check(guard)
            times.append(1000 * (time.thread_time() - start))
    cuts = quantiles(times, n=100)
    header = ["calls of identifiers", "median, ms of CPU", "95%", "99%", "that started the detector"]
    table(header, [[len(times), *(f"{cuts[at]:.1f}" for at in (49, 94, 98)), len(detector.evidence)]])


def _rows(file: str) -> Iterator[Any]:
    for record in read_records(file, Columns()):
        if isinstance(record, Exception):
            raise record
        yield record[1]


def _faults(report: Report, known: Sequence[str] = ()) -> list[str]:
    wrong = (verdict for verdict in report.sentences if not verdict.ok and verdict.path not in known)
    return [f"\n    {verdict.path} {verdict.text[:200]} ({verdict.reason})" for verdict in wrong]


def _share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes) / max(len(outcomes), 1):.1%} ({sum(outcomes)}/{len(outcomes)})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.structured", description=__doc__)
    parser.add_argument("file", help="conversations, or objects")
    parser.add_argument("folder", nargs="?", type=Path, help="for reviews and scores; without it, rules only")
    parser.add_argument("--rows", type=int, help="take this many, by a fixed shuffle")
    parser.add_argument("--review", action="store_true", help="measure with the recorded reviewer too")
    parser.add_argument("--reuse", action="store_true", help="answer new requests from recorded opinions")
    parser.add_argument("--show", action="store_true", help="list what came out on the wrong side")
    parser.add_argument("--timed", action="store_true", help="only time the calls made of identifiers")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = list(_rows(options.file))
    rows = Random(1).sample(rows, min(options.rows or len(rows), len(rows)))
    if options.timed:
        return timed(rows)
    if options.review and not options.folder:
        parser.error("--review needs a folder.")
    measure = measure_calls if "messages" in rows[0] else measure_data
    reviewer = options.folder and RecordedReviewer(options.folder, reuse=options.reuse)
    detector = RememberingSupport(options.folder) if options.folder else ScriptedDetector()
    reviewers = {"alone": False} | ({"reviewed": reviewer} if options.review else {})
    try:
        found = [
            measure(Guard(detector=detector, reviewer=r), rows, options.show) for r in reviewers.values()
        ]
    finally:
        if isinstance(detector, RememberingSupport):
            detector.save()
    lines = [[name, *(_share(tally[name]) for tally in found)] for name in sorted(found[0])]
    table([f"{len(rows)} rows", *reviewers], lines)
    if options.review:
        print("Requests:", dict(reviewer.counts), *reviewer.write_missing(), sep="\n")


if __name__ == "__main__":
    main()
