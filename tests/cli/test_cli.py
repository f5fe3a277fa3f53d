import json
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from halluguard import Excerpt, Report, Verdict, detectors
from halluguard.calibration import Calibration
from halluguard.cli import app
from halluguard.cli.verdicts import print_report
from halluguard.detectors import Score
from halluguard.errors import ModelError
from halluguard.evidence.passages import read_evidence
from halluguard.testing import ScriptedDetector

GOOD = {"id": "good", "response": "Maps are free.", "context": "Maps are free."}
BAD = {"id": 2, "response": "Maps are free. Returns take 90 days.", "context": ["Maps are free."]}
LABELLED = [{**GOOD, "spans": [], "task": "qa"}, {**BAD, "spans": [[28, 30]], "task": "summary"}]


@pytest.fixture
def script():
    return [{"90": 0.9, "free": 0.2}]


@pytest.fixture
def run(tmp_path, monkeypatch, script):
    """Run a command on rows, with the scripted detector in place of the real one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(detectors, "by_name", lambda _: ScriptedDetector(*script))

    def run(command, rows=None, *options):
        lines = "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows or ())
        (tmp_path / "rows.jsonl").write_text(lines)
        return CliRunner().invoke(app, [command, *["rows.jsonl"] * (rows is not None), *options], input=lines)

    return run


@pytest.mark.parametrize(
    ("rows", "status"),
    [([GOOD], 0), ([GOOD, BAD], 1), ([{**GOOD, "context": ""}], 1), ([BAD, "{"], 2), ([], 2)],
)
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_exit_status(run, rows, status, options):
    result = run("check", rows, *options)
    assert result.exit_code == status
    assert "Traceback" not in result.output


def test_json_has_one_line_for_each_row_in_order(run):
    result = run("check", [GOOD, {"id": "broken"}, *[BAD] * 20], "--json", "-")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(line["id"], line["ok"]) for line in lines] == [
        ("good", True),
        ("broken", False),
        *[(2, False)] * 20,
    ] * 2
    assert lines[0].keys() == lines[1].keys()
    assert (lines[2]["text"], lines[2]["sentences"][1]["status"]) == ("Maps are free.", "flagged")
    assert "rows.jsonl:2: `response` is missing" in result.stderr


def test_each_answer_of_a_chat_gets_a_line(run, detector):
    chat = [("system", "Maps are free."), ("user", "Maps?"), ("assistant", "Maps are free.")]
    chat += [("user", "Returns?"), ("assistant", "Returns take 90 days.")]
    result = run("check", [{"id": "a", "messages": [{"role": r, "content": c} for r, c in chat]}], "--json")
    assert [(line["id"], line["ok"]) for line in lines_of(result)] == [("a#1", True), ("a#2", False)]
    assert [len(evidence.turns) for evidence in detector.evidence] == [2, 4]


def test_reviews_fields_and_notes_are_shown(capsys):
    verdict = Verdict(0, 2, "90", "flagged", "drop", 0.9, "It is 30.", reviewed=True, path="/days")
    print_report("a", Report("", (verdict,), "d", 0.5, notes=("An image was not used.",)), "withheld", ())
    output = capsys.readouterr().out
    assert all(text in output for text in ("flagged, reviewed", "/days: 90", "Note: An image was not used."))


def test_text_stays_text_in_a_terminal(run):
    row = {**BAD, "id": "\x1b]0;x\x07", "response": "The [bold]fee[/x] is \x1b[2J90 euros \ud800."}
    output = run("check", [row]).output
    assert "[bold]fee[/x] is \\x1b[2J90" in output
    assert "\x1b" not in output
    assert "the script says so" in output


def test_threshold_calibration_and_checker(run, monkeypatch):
    assert run("check", [BAD], "--threshold", "0.95").exit_code == 0
    Calibration("scripted", 0.1).save("c.json")
    assert run("check", [GOOD], "--calibration", "c.json").exit_code == 1
    monkeypatch.setattr(detectors, "Support", lambda checker: ScriptedDetector(checker.name))
    assert run("check", [GOOD], "--checker", "Maps").exit_code == 1


@pytest.mark.parametrize(
    "options",
    [
        ["absent"],
        ["--threshold", "7"],
        ["--calibration", "rows.jsonl"],
        ["--detector", "x", "--checker", "y"],
    ],
)
def test_a_wrong_option_is_status_2(run, options):
    result = run("check", [GOOD], *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(("command", "rows"), [("check", LABELLED), ("eval", LABELLED), ("demo", None)])
def test_a_model_that_fails_is_status_2(run, script, command, rows):
    def fail(*_):
        raise ModelError("The weights are missing.")

    script[:] = [fail]
    result = run(command, rows)
    assert result.exit_code == 2
    assert "The weights are missing." in result.stderr


def test_a_crash_is_not_mistaken_for_withheld_text(run, monkeypatch):
    monkeypatch.setattr(detectors, "by_name", lambda _: 1 / 0)
    assert run("check", [GOOD]).exit_code == 2


def test_eval(run):
    rows = [*LABELLED, {**BAD, "kind": "number", "must_flag": ["90"], "must_keep": ["Maps"]}]
    result = run("eval", rows)
    assert result.exit_code == 0
    assert all(word in result.stdout for word in ("qa:", "summary:", "Brier skill", "knock-on", "number"))
    found = json.loads(run("eval", rows, "--json").stdout)
    assert found["overall"]["sentence_auroc"]["value"] == found["kinds"]["number"]["caught"]["value"] == 1


def test_eval_measures_the_usable_rows_and_names_the_others(run):
    result = run("eval", [*LABELLED, "oops", GOOD], "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["overall"]["answers"]) == (2, 2)
    assert [error.split(": ")[0] for error in found["errors"]] == ["rows.jsonl:3", "rows.jsonl:4"]


def test_calibrate_writes_a_file_that_check_loads(run):
    result = run("calibrate", [GOOD] * 10, "--lose", "10%")
    assert "taken as good" in result.stdout
    assert Calibration.load("calibration.json").threshold == 0.200001
    assert run("calibrate", LABELLED * 10, "--catch", "0.8", "-o", "c.json").exit_code == 0
    assert [run("check", [row], "--calibration", "c.json").exit_code for row in (GOOD, BAD)] == [0, 1]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([GOOD] * 10, [], "at least 49"),
        ([GOOD] * 60, ["--lose", "some"], "2% or 0.02"),
        ([GOOD] * 60, ["--out", "rows.jsonl"], "overwrite"),
        ([GOOD] * 60, ["--out", "absent/c.json"], "Cannot write"),
        ([*[GOOD] * 60, "oops"], [], "rows.jsonl:61"),
    ],
)
def test_calibrate_refuses_and_writes_nothing(run, tmp_path, rows, options, message):
    result = run("calibrate", rows, *options)
    assert (result.exit_code, [path.name for path in tmp_path.iterdir()]) == (2, ["rows.jsonl"])
    assert message in result.stderr


def test_the_demo_shows_what_the_guard_lets_through(run):
    result = run("demo")
    written, shown = result.stdout.split("The model writes")[1].split("The user sees")
    assert (result.exit_code, "90" in written, "90" in shown.split("supported")[0]) == (0, True, False)


@pytest.mark.model
def test_the_real_checker_holds_back_the_demos_wrong_sentence_and_no_other():
    report = json.loads(CliRunner().invoke(app, ["demo", "--json"]).stdout)
    assert [s["status"] for s in report["sentences"]] == ["no_claim", "supported", "flagged", "supported"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "halluguard.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "calibrate" in result.stdout
    assert not imported & {"numpy", "torch", "sklearn", "onnxruntime", "transformers"}


def lines_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def detector(run, monkeypatch):
    """The one detector that every command gets, to see what it was given."""
    scripted = ScriptedDetector({"90": 0.9, "free": 0.2})
    monkeypatch.setattr(detectors, "by_name", lambda _: scripted)
    return scripted


@pytest.mark.parametrize("given", [["answer.md"], ["-"], ["--answer", "Maps are free.\nFees are 90."]])
def test_one_answer_against_documents(detector, tmp_path, given):
    (tmp_path / "docs").mkdir()
    answer = b"\xef\xbb\xbfMaps are free.\r\nFees are 90."
    files = {
        "answer.md": answer,
        "a.txt": b"A.",
        "docs/b.md": b"# B\r\n",
        "docs/.c.md": b"C.",
        "docs/d.png": b"",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    command = ["check", *given, "--context", "a.txt", "docs", "--prompt", "Why?", "--json"]
    result = CliRunner().invoke(app, command, input=answer)
    assert (result.exit_code, lines_of(result)[0]["sentences"][1]["start"]) == (1, 15)
    assert detector.evidence == [read_evidence(["A.", "# B\n"], "Why?")]


def test_documents_join_each_rows_evidence_and_rows_are_never_taken_for_an_answer(run, detector, tmp_path):
    (tmp_path / "a.md").write_text("A.")
    assert run("check", [GOOD], "--context", "a.md").exit_code == 0
    assert detector.evidence == [read_evidence(["A.", "Maps are free."])]
    assert run("check", [BAD], "-", "--context", "a.md").exit_code == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--answer", "Yes."], "either"),
        (["--column", "reply"], "FIELD=NAME"),
        (["--proxy", "x"], "--detector focus"),
        (["--model", "x"], "--detector halluse"),
        (["--html", "rows.jsonl"], "overwrite"),
        (["--context", "latin.txt"], "not UTF-8"),
    ],
)
def test_options_that_cannot_work_are_refused_before_the_run(run, detector, tmp_path, options, message):
    (tmp_path / "latin.txt").write_bytes(b"caf\xe9")
    result = run("check", [GOOD], *options)
    assert (result.exit_code, detector.evidence) == (2, [])
    assert message in result.stderr


@pytest.mark.parametrize("command", ["check", "eval", "calibrate"])
def test_commands_share_the_reader(run, tmp_path, command):
    (tmp_path / "rows.csv").write_text(
        "Reply;Contexts;Label\n" + "Maps are free.;['Maps are free.'];0\n" * 50
    )
    assert run(command, None, "rows.csv", "--column", "response=reply").exit_code == 0


@pytest.mark.parametrize("command", ["check", "eval"])
def test_html(run, tmp_path, command):
    result = run(command, LABELLED, "--html", "page.html", "--json")
    assert lines_of(result)
    assert "Returns take" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_check_keeps_the_rows_done(run, script, tmp_path, stop):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    script[:] = [lambda sentence, _: signal.raise_signal(stop) if "90" in sentence.text else 0.0]
    result = run("check", [*[GOOD] * 20, BAD], "--json", "--html", "page.html")
    assert (result.exit_code, len(lines_of(result))) == (130, 16)
    assert "first 16 rows" in result.stderr
    assert "Maps are free." in (tmp_path / "page.html").read_text()


def test_eval_counts_knock_on_drops_though_it_takes_whole_scores(run):
    row = {**BAD, "response": "Your free options:\n- Returns take 90 days.", "spans": [[34, 36]]}
    found = lines_of(run("eval", [row], "--json"))[0]["overall"]
    assert (found["good_lost"]["value"], found["good_flagged"]["value"]) == (1, 0)


def test_a_detector_with_no_default_threshold_is_measured_and_calibrated_closed_book(run, detector):
    detector.threshold, detector.needs_evidence = None, False
    [found] = lines_of(run("eval", LABELLED, "--no-context", "--json"))
    assert (found["threshold"], found["overall"]["bad_caught"]) == (None, None)
    assert found["overall"]["sentence_auroc"]["value"] == 1
    assert "no default threshold" in run("eval", LABELLED, "--no-context", "--html", "page.html").stdout
    assert run("calibrate", [GOOD] * 50, "--no-context").exit_code == 0
    assert all(evidence.blank for evidence in detector.evidence)


def test_version_and_short_help(run):
    assert run("--version").output == f"halluguard {version('halluguard')}\n"
    assert "--context" in run("check", None, "-h").output


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        (["--context", "policy.md", "reply.md"], "Put FILE before --context"),
        (["--answer", " ", "--context", "policy.md"], "--answer is empty"),
    ],
)
def test_a_missing_answer_is_never_ok(run, tmp_path, options, fix):
    for name in ("policy.md", "reply.md"):
        (tmp_path / name).write_text("Maps are free.")
    result = run("check", None, *options)
    assert result.exit_code == 2
    assert fix in result.stderr


def test_eval_says_when_there_are_too_few_answers_for_its_intervals(run):
    assert "too narrow" in run("eval", LABELLED).output
    assert "too narrow" not in run("eval", LABELLED * 10).output


def test_missing_evidence_is_explained_in_the_commands_own_terms(run):
    assert "--context" in run("check", None, "--answer", "Maps are free.").output


def test_a_flagged_sentence_is_shown_beside_the_excerpt_most_like_it(run, script):
    texts = ("Members may borrow 8 books.", "Returns take 30 days.")
    script[:] = [{"90": Score(0.9, evidence=tuple(Excerpt(0, 0, len(text), text) for text in texts))}]
    assert "context[0]: Returns take 30 days." in run("check", [BAD]).output
