"""What the default guard costs a fresh process: time to start, and memory."""

import json
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from statistics import median

from benchmarks.timing import seconds, table
from halluguard import Guard
from halluguard.models.checker.manifest import SHIPPED, Manifest
from halluguard.rows import Row

_BASE = Manifest.load(SHIPPED)
_LIGHT, _HEAVY = "Import typer and rich", "Import transformers, and load the base model"
_STARTS = {  # the program, and what it is measured against
    _LIGHT: ("import typer, rich.console", _LIGHT),
    "`import halluguard`": ("import halluguard", _LIGHT),
    "`halluguard --help`": ("import sys, halluguard.cli as c; sys.argv[1:] = ['--help']; c.main()", _LIGHT),
    _HEAVY: (
        "from transformers import AutoModel; "
        f"AutoModel.from_pretrained({_BASE.base!r}, revision={_BASE.revision!r}, local_files_only=True)",
        _HEAVY,
    ),
    "First verdict": (
        "from halluguard import Guard; assert Guard().check('Tea is $1.', context='Tea is $1.').ok",
        _HEAVY,
    ),
}
_MEMORY = """
import json, sys, psutil
from halluguard import Guard
guard, process = Guard(), psutil.Process()
real = json.load(sys.stdin)
guard.check_many(real)
for row in real[:8]:
    list(guard.stream(row["response"], context=row["context"]))
for thousand in range(10):
    print(process.memory_info().rss, flush=True)
    numbers = range(1000 * thousand, 1000 * thousand + 1000)
    guard.check_many({"response": f"Item {n} is red.", "context": f"Item {n}: red."} for n in numbers)
print(process.memory_info().rss)
"""


def _run(program: str, text: str = "") -> str:
    command = [sys.executable, "-c", program]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def start(guard: Guard, rows: Sequence[Row]) -> None:
    runs = [[seconds(partial(_run, program)) for program, _ in _STARTS.values()] for _ in range(5)]
    times = dict(zip(_STARTS, map(median, zip(*runs, strict=True)), strict=True))
    lines = [(name, f"{t:.2f}", f"{t / times[_STARTS[name][1]]:.2f}") for name, t in times.items()]
    table(["A fresh process", "s", "Against its baseline"], lines)


def memory(guard: Guard, rows: Sequence[Row]) -> None:
    """Real answers first, which set the size of the buffers. Then short ones, each new to every cache."""
    real = [{"response": row.response, "context": [p.text for p in row.context]} for row in rows[:32]]
    sizes = [int(line) / 2**20 for line in _run(_MEMORY, json.dumps(real)).split()]
    lines = [(f"{n * 1000:,}", f"{sizes[n]:.0f}") for n in (0, 1, 5, 10)]
    table(["Short answers checked, after 32 real ones and 8 streams", "MB"], lines)
