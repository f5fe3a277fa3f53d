"""The manual: its examples run, and its links lead somewhere."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from halluguard.cli import app
from halluguard.models.checker.manifest import SHIPPED

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
EXAMPLE_SERVER = "http://localhost:8000"
# These run for minutes, for ever, or on a large model. Their own tests run them small.
PARSED_ONLY = re.compile(rf"halluguard (serve|train) |--proxy |--model (?!{EXAMPLE_SERVER})")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line.partition(" | ")[0] for line in lines if line.startswith("halluguard ")]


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
    files = {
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
@pytest.mark.parametrize("name", [n for n, page in PAGES.items() if blocks(page, "python") or commands(page)])
def test_the_examples_run(name, folder, llama_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", llama_url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    for line in commands(PAGES[name]):
        if PARSED_ONLY.search(line):
            _, command, *arguments = shlex.split(line, comments=True)
            for file in (word for word in arguments if ".jsonl" in word):
                Path(file).touch()
            typer.main.get_command(app).commands[command].make_context(command, arguments)
            continue
        done = subprocess.run(line.replace(EXAMPLE_SERVER, llama_url), shell=True, capture_output=True)
        assert done.returncode in (0, 1) and done.stdout, (line, done.stderr)
    (folder / "example.py").write_text("\n".join(blocks(PAGES[name], "python")))
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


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
