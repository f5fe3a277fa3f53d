"""What a user installs, away from the checkout: the core alone, in a new environment."""

import json
import subprocess
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
LOWEST = [requirement.replace(">=", "==") for requirement in CORE]
MAX_BYTES = 450_000_000
HEAVY = ("torch", "transformers", "spacy", "sklearn")


@pytest.mark.model
@pytest.mark.parametrize("pins", [[], LOWEST], ids=["newest", "lowest"])
def test_the_core_is_whole_and_light_and_checks_an_answer(pins, tmp_path, monkeypatch, scratch_cache):
    """The extras hold some versions back, so only this finds a new release that breaks the core."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("core", with_pip=True, symlinks=True)
    subprocess.run(["core/bin/pip", "install", "--quiet", ROOT, *pins], check=True)

    [installed] = Path("core").glob("lib/*/site-packages")
    for source in (ROOT / "halluguard", *(ROOT / "integrations").iterdir()):
        files = {f.relative_to(source.parent) for f in source.rglob("*.*") if "__pycache__" not in f.parts}
        assert [file for file in files if not (installed / file).exists()] == []
    assert [name for name in HEAVY if (installed / name).exists()] == []
    assert sum(file.stat().st_size for file in installed.rglob("*")) < MAX_BYTES

    report = json.loads(subprocess.check_output(["core/bin/halluguard", "demo", "--json"]))
    assert [sentence["status"] for sentence in report["sentences"][1:3]] == ["supported", "flagged"]

    rows = [
        f"Room {n} has {n + bad} beds.,Room {n} has {n} beds.,{bad}" for n in range(10, 40) for bad in (0, 1)
    ]
    Path("rows.csv").write_text("\n".join(["response,context,label", *rows]))
    for command in ("prepare", "calibrate rows.csv --catch 80%", "eval rows.csv --html page.html"):
        subprocess.run(["core/bin/halluguard", *command.split()], check=True)
    for command in (
        "serve",
        "train rows.csv",
        "check rows.csv --detector focus",
        "check rows.csv --reviewer a/b",
    ):
        done = subprocess.run(["core/bin/halluguard", *command.split()], capture_output=True, text=True)
        assert (done.returncode, "pip install" in done.stderr) == (2, True), (command, done.stderr)
