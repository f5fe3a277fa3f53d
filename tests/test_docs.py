"""The manual: its examples do what they promise, and its links lead somewhere.

A page's `python` blocks run as one script, and so does each `halluguard` line of its `sh` blocks. A `py`
block needs a key or a GPU, and is only compiled. An example promises in three ways, with `...` for any text:

    print(x)  # what this line prints
    halluguard check wrong.csv  # exit 1          0 unless it says otherwise; also "exit 0 or 1"
    a `text` block straight after a block         all that the block prints, in any spacing
"""

import ast
import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

from halluguard.cli import app
from halluguard.models.checker.manifest import SHIPPED

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
EXAMPLE_SERVER = "http://localhost:8000"
# These run for minutes, for ever, or on a large model. Their own tests run them small.
PARSED_ONLY = re.compile(rf"halluguard (serve|train) |--proxy |--(model|reviewer) (?!{EXAMPLE_SERVER})")
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n*```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
NEXT_BLOCK = "\0"


class Block(NamedTuple):
    code: str
    output: str | None

    @property
    def commands(self):
        lines = self.code.replace("\\\n", "").splitlines()
        return [line for line in lines if line.startswith("halluguard ")]


def blocks(text, language):
    return [Block(found[2], found[3]) for found in BLOCK.finditer(text) if found[1] == language]


def pattern(promise):
    return ".*?".join(r"\s*".join(map(re.escape, part.split())) for part in promise.split("..."))


def assert_kept(block, printed):
    if block.output is not None:
        assert re.fullmatch(rf"\s*{pattern(block.output)}\s*", printed, re.DOTALL), (block.output, printed)
    for promise in re.findall(r"^ *print\(.*\)  # (.*)", block.code, re.MULTILINE):
        found = re.search(rf"^ *{pattern(promise)} *$", printed, re.MULTILINE | re.DOTALL)
        assert found, (promise, printed)
        printed = printed[found.end() :]


def run_python(text):
    examples = blocks(text, "python")
    Path("example.py").write_text("".join(f"{block.code}print({NEXT_BLOCK!r})\n" for block in examples))
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for block, printed in zip(examples, done.stdout.split(NEXT_BLOCK)[:-1], strict=True):
        assert_kept(block, printed)


def run_command(line):
    """What it prints. Of a pipeline, only our own command is run."""
    statuses = re.search(r"# exit (\d)(?: or (\d))?", line)
    done = subprocess.run(line.partition(" | ")[0], shell=True, capture_output=True, text=True)
    assert str(done.returncode) in (statuses.groups() if statuses else ["0"]), (
        line,
        done.stdout,
        done.stderr,
    )
    assert done.stdout, (line, done.stderr)
    return done.stdout


def parse_command(line):
    _, command, *arguments = shlex.split(line.partition(" | ")[0], comments=True)
    for file in (word for word in arguments if ".jsonl" in word):
        Path(file).touch()
    typer.main.get_command(app).commands[command].make_context(command, arguments)


def has_examples(text):
    return blocks(text, "python") or any(block.commands for block in blocks(text, "sh"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The files that the examples name."""
    policy = "Returns take 30 days. The fee is 5 euros."
    rows = [
        {"response": f"Room {n} has {n + bad} beds.", "context": f"Room {n} has {n} beds.", "label": bad}
        for n in range(10, 65)
        for bad in (0, 1)
    ]
    nested = [{"outputs": {"text": policy}, "documents": [policy]}]
    chat = [{"role": "system", "content": policy}]
    for question, answer in (("Returns?", "Returns take 30 days."), ("The fee?", "The fee is 9 euros.")):
        chat += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    files = {
        "chats": [{"id": "c1", "messages": chat}],
        "labelled": rows,
        "good-answers": rows[::2],
        "answers": rows[:2],
        "logs/a": rows[:2],
        "runs": nested,
    }
    texts = {f"{name}.jsonl": "\n".join(map(json.dumps, found)) for name, found in files.items()}
    texts |= dict.fromkeys(["policy.md", "reply.md", "terms.md", "prices.md", "docs/policy.md"], policy)
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with (tmp_path / "answers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["response"], [policy]])
    shutil.copytree(SHIPPED, tmp_path / "checker")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


@pytest.mark.model
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if has_examples(page.read_text())])
def test_the_examples_run(name, folder, llama_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("COLUMNS", "110")
    text = PAGES[name].read_text()
    for block in blocks(text, "sh"):
        runnable = [line for line in block.commands if not PARSED_ONLY.search(line)]
        printed = "".join(run_command(line.replace(EXAMPLE_SERVER, llama_url)) for line in runnable)
        if runnable and runnable == block.commands:
            assert_kept(block, printed)
    run_python(text)


@pytest.mark.parametrize("name", PAGES)
def test_the_examples_parse(name, folder):
    text = PAGES[name].read_text()
    for block in blocks(text, "python") + blocks(text, "py"):
        ast.parse(block.code)
    for line in (line for block in blocks(text, "sh") for line in block.commands):
        if PARSED_ONLY.search(line):
            parse_command(line)


@pytest.mark.parametrize(
    ("code", "output", "is_kept"),
    [
        ("print(1, 2)  # 1 ...\nprint(3)  # 3", "", True),
        ("print(12)  # 1", "", False),
        ("print(1)  # 2\nprint(2)  # 1", "", False),
        ("print('a  b', 7)", "\n```text\na b\n...\n```\n", True),
        ("print('a b c')", "\n```text\na b\n```\n", False),
    ],
)
def test_a_broken_promise_is_noticed(code, output, is_kept, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with nullcontext() if is_kept else pytest.raises(AssertionError):
        run_python(f"```python\n{code}\n```\n{output}")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", PAGES["README.md"].read_text())) == set(PAGES) - {
        "README.md"
    }
