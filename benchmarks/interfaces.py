"""Every detector through every interface, on a short input and a long one."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Work, check, check_many, per_answer, stream, table
from halluguard import Guard
from halluguard.detectors import HalluSE
from halluguard.evidence.passages import Passage
from halluguard.models.generators import Chunk
from halluguard.rows import Row
from halluguard.testing import ScriptedGenerator
from halluguard.text.sentence import Token
from halluguard.text.split.splitter import split

PROBED = "HuggingFaceTB/SmolLM2-135M-Instruct"


def detectors(guard: Guard, rows: Sequence[Row]) -> None:
    long = next(row for row in rows if 4 <= len(split(row.response)) <= 5 and row.task != "data2text")
    sentence = split(long.response)[1].text
    short = replace(long, response=sentence, context=(Passage(long.context[0].text[:300]),))
    columns: dict[str, dict[str, float]] = {}
    for name, options, checking in (
        ("support", [], guard),
        ("focus", [], Guard(detector="focus")),
        ("halluse", ["--model", PROBED], Guard(detector=HalluSE(model=PROBED))),
    ):
        works = _works(checking)
        per_answer(works, [short])
        works["`halluguard check`, with start-up"] = partial(_command, ["--detector", name, *options])
        columns |= {f"{name}, short": per_answer(works, [short]), f"{name}, long": per_answer(works, [long])}
    entropy = partial(_generate, Guard(detector="entropy", threshold=1))  # the one interface that has tokens
    columns["entropy, long"] = per_answer({"`generate`": entropy}, [long] * 5)
    lines = [
        [name, *(f"{column[name] * 1000:.0f}" if name in column else "" for column in columns.values())]
        for name in columns["support, long"]
    ]
    table(["ms an answer", *columns], lines)


def _works(guard: Guard) -> dict[str, Work]:
    from benchmarks import langchain_hooks, llama_index_hooks

    hooks = langchain_hooks.pairs(guard) | llama_index_hooks.pairs(guard)
    return {
        "`check`": partial(check, guard),
        "`check_many`": lambda row: check_many(guard, [row]),
        "`stream`": partial(stream, guard),
        "`generate`": partial(_generate, guard),
        **{f"`{name}`": through_hook for name, (through_hook, _) in hooks.items()},
    }


def _generate(guard: Guard, row: Row) -> None:
    """The model replays the answer at no cost."""
    reply = [Chunk(word, (Token(word, -1.0, 1.0),)) for word in re.findall(r"\s*\S+", row.response)]
    model = ScriptedGenerator(reply)
    list(guard.replace(on_flag="drop").generate(row.prompt or "?", generator=model, context=row.context))


def _command(options: list[str], row: Row) -> None:
    fields = {"response": row.response, "context": [p.text for p in row.context], "prompt": row.prompt}
    with TemporaryDirectory() as folder:
        (file := Path(folder, "row.jsonl")).write_text(json.dumps(fields), encoding="utf-8")
        command = [sys.executable, "-m", "halluguard.cli", "check", str(file), "--json", *options]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode > 1:
            sys.exit(done.stderr)
