"""The audit's bookkeeping, with its worker in this process. test_cluster.py runs it on Ray."""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from typer.testing import CliRunner

from halluguard import Guard, InputError
from halluguard.cli import app
from halluguard.cluster import audit, auditing
from halluguard.cluster.ledger import open_ledger
from halluguard.cluster.workers import _Worker
from halluguard.testing import ScriptedDetector
from tests.waiting import PATIENCE

GOOD, BAD = "The fee is $20.", "The fee is $90."


def make_guard(**settings):
    return Guard(detector=ScriptedDetector("$90"), **settings)


def row(id, response=GOOD, **more):
    return {"id": id, "response": response, "context": "Fees: $20.", **more}


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((r if isinstance(r, str) else json.dumps(r)) + "\n" for r in rows))


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    def check(rows, make_guard, settings, workers):
        worker = _Worker(make_guard, settings)
        for digest, content in list(rows.items()):
            yield json.loads(worker({"rows": [f'{{"{digest}": {content}}}']})["reports"][0])

    monkeypatch.setattr(auditing, "check_on_workers", check)
    monkeypatch.setattr(auditing, "connect", nullcontext)


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_every_row_has_a_line_whatever_is_wrong_with_it(logs, out):
    odd = "The fee \ud83d is $20."
    write(
        logs / "a.jsonl",
        row(1),
        row("1", BAD),
        row(1, BAD),
        "{oops",
        {"id": "x"},
        row(None),
        row("\ud800", odd),
    )
    (logs / "b.jsonl").write_bytes("{}".encode("utf-16"))
    found = audit(logs, out, make_guard)
    lines = read(found.reports)
    assert [(line["id"], line["ok"], bool(line["error"])) for line in lines] == [
        (1, True, False),
        ("1", False, False),
        (1, False, False),
        ("a.jsonl:4", False, True),
        ("x", False, True),
        ("a.jsonl:6", True, False),
        ("\ud800", True, False),
        ("b.jsonl:1", False, True),
    ]
    assert [(line["where"], line["duplicate_of"]) for line in lines if line["duplicate_of"]] == [
        ("a.jsonl:3", "a.jsonl:1")
    ]
    assert lines[6]["text"] == odd
    assert (found.ok, found.withheld, found.failed, found.duplicates, found.checked) == (3, 2, 3, 1, 3)


def test_logs_are_found_at_any_depth_and_output_is_never_read(logs):
    write(logs / "2026" / "app.jsonl.1", row("rotated"))
    write(logs / ".cache" / "a.jsonl", row("hidden"))
    write(logs / "README.md", "Logs.")
    (logs / "b.jsonl.gz").write_bytes(gzip.compress(json.dumps(row("zipped")).encode()))
    (logs / "loop").symlink_to(logs)
    for _ in range(2):
        found = audit(logs, logs / "audit", make_guard)
        assert [line["id"] for line in read(found.reports)] == ["rotated", "zipped"]
        assert found.ignored == ("README.md",)


def test_a_rerun_after_a_crash_checks_only_the_rest(logs, out, monkeypatch):
    monkeypatch.setattr(auditing, "ROUND_ROWS", 2)
    write(logs / "a.jsonl", *(row(n, f"The fee is ${n}0.") for n in range(5, 10)))
    saved = []

    def crash(rows):
        saved.append(rows)
        if len(saved) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        audit(logs, out, make_guard, on_progress=crash)
    assert not (out / "reports.jsonl").exists()
    found = audit(logs, out, make_guard)
    assert found.checked == 2
    assert read(found.reports) == read(audit(logs, out.with_name("whole"), make_guard).reports)

    monkeypatch.setattr(auditing, "connect", None)  # with nothing to do, Ray is not started
    assert audit(logs.rename(logs.with_name("moved")), out, make_guard).checked == 0


def test_changed_rows_are_checked_again_and_their_old_reports_kept(logs, out):
    write(logs / "a.jsonl", row("edited"), row("removed", "It costs $20."), row("kept", "It is $20."))
    audit(logs, out, make_guard)
    write(logs / "a.jsonl", row("kept", "It is $20."), row("edited", BAD))
    found = audit(logs, out, make_guard)
    assert (found.checked, found.earlier) == (1, 2)
    assert [(line["id"], line["ok"]) for line in read(found.reports)] == [("kept", True), ("edited", False)]
    assert {(line["id"], line["ok"]) for line in read(out / "earlier.jsonl")} == {
        ("edited", True),
        ("removed", True),
    }


def test_failed_rows_are_tried_again(logs, out):
    write(logs / "a.jsonl", row(1), row(2, BAD))
    broken = ScriptedDetector(lambda sentence, _: 1 / 0 if "$90" in sentence.text else 0.0)
    assert audit(logs, out, lambda: Guard(detector=broken)).failed == 1
    found = audit(logs, out, make_guard)
    assert (found.checked, found.ok, found.withheld, found.failed) == (1, 1, 1, 0)


@pytest.mark.parametrize("setting", [{"threshold": 0.2}, {"on_flag": "mark"}, {"fallback": "No."}])
def test_other_settings_are_refused(logs, out, setting):
    write(logs / "a.jsonl", row(1))
    before = audit(logs, out, make_guard).reports.read_text()
    with pytest.raises(InputError, match=f"another {next(iter(setting))}"):
        audit(logs, out, lambda: make_guard(**setting))
    assert (out / "reports.jsonl").read_text() == before


def test_a_worker_with_other_settings_checks_nothing():
    worker = _Worker(make_guard, make_guard(threshold=0.1).settings)
    assert "same files on each machine" in json.loads(worker({"rows": ["{}"]})["reports"][0])


def test_an_output_folder_that_is_not_ours_to_use_is_refused(logs, out):
    write(logs / "a.jsonl", row(1))
    with pytest.raises(InputError, match="holds other files"):
        audit(logs, logs, make_guard)
    with pytest.raises(InputError, match="Another audit"):
        audit(logs, out, make_guard, on_progress=lambda _: audit(logs, out, make_guard))
    (out / "progress.sqlite").write_text("damaged" * 100)
    with pytest.raises(InputError, match="Cannot use"):
        audit(logs, out, make_guard)
    (out / "progress.sqlite").unlink()
    write(out / "audit.json", {"format": "halluguard-audit", "version": 2})
    with pytest.raises(InputError, match="another version"):
        audit(logs, out, make_guard)


def test_a_guard_that_workers_cannot_make_is_refused(logs, out):
    lock = threading.Lock()
    for make in (make_guard(), ScriptedDetector, lambda: lock and make_guard()):
        with pytest.raises(InputError, match="makes a new Guard"):
            audit(logs, out, make)


def test_a_folder_without_rows_is_refused(logs, out):
    with pytest.raises(InputError, match="Cannot read"):
        audit(logs, out, make_guard)
    write(logs / "notes.md", "Nothing.")
    with pytest.raises(InputError, match="holds no logs"):
        audit(logs, out, make_guard)
    write(logs / "a.jsonl")
    with pytest.raises(InputError, match="no rows"):
        audit(logs, out, make_guard)


def test_the_command_prints_the_lines_and_sets_the_status(logs, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "halluguard.cli.options.DetectorOptions.load", lambda *_, **__: ScriptedDetector("$90")
    )
    monkeypatch.chdir(tmp_path)
    rows = [{"id": 1, "said": GOOD, "context": "Fees."}, {"id": 2, "said": BAD, "context": "Fees."}, "{oops"]
    for status in range(3):
        write(logs / "a.jsonl", *rows[: status + 1])
        result = CliRunner().invoke(app, ["check", "logs", "--json", "--column", "response=said"])
        assert result.exit_code == status
        assert result.stdout == (tmp_path / "logs-audit" / "reports.jsonl").read_text()
    assert "a.jsonl:3: " in result.stderr
    assert "1 ok, 1 with text withheld, 1 failed" in result.stderr
    for arguments in (["logs", "logs/a.jsonl"], ["logs/a.jsonl", "--workers", "2"]):
        assert CliRunner().invoke(app, ["check", *arguments]).exit_code == 2


@pytest.mark.parametrize("arguments", [["serve", "--replicas", "2"], ["check", "."]])
def test_without_ray_the_error_names_the_extra(arguments, tmp_path):
    program = "import sys; sys.modules['ray'] = None; from halluguard.cli import main; main()"
    command = [sys.executable, "-c", program, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=PATIENCE)
    assert result.returncode == 2
    assert 'pip install ".[ray]"' in result.stderr


def test_an_audit_of_0_2_0_opens(logs):
    old = shutil.copytree(Path(__file__).parents[1] / "stored" / "0.2.0" / "audit", logs / "audit")
    reports, settings = read(old / "reports.jsonl"), json.loads((old / "audit.json").read_text())
    with closing(sqlite3.connect(old / "progress.sqlite")) as database:
        seen = database.execute("SELECT id, place, digest FROM seen ORDER BY id").fetchall()
    with open_ledger(old, settings) as ledger:
        for id, place, digest in seen:
            assert ledger.is_done(digest)
            ledger.note(json.loads(id), json.loads(place), digest)
        found = ledger.finish(0, ())
    assert (found.ok, found.withheld, read(found.reports)) == (1, 1, reports)
    write(logs / "new.jsonl", row(1))
    assert audit(logs, logs.parent / "out", make_guard).checked == 1  # the old reports are not taken for logs
