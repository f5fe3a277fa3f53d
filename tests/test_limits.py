"""Each limit of docs/limits.md, and awkward text, in a process with a cap on memory and processor time."""

import gzip
import subprocess
import sys
import textwrap

import pytest

from benchmarks.scaling import READERS, repeated

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

PRELUDE = """
import itertools, resource
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from halluguard import Guard, InputError
from halluguard.testing import ScriptedDetector

def refusal(call, *args, **options):
    try:
        report = call(*args, **options)
    except InputError as error:
        return str(error)
    assert not report.ok
    return report.error
"""


@pytest.fixture
def capped(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # each thread's buffers count towards the cap

    def capped(program):
        subprocess.run([sys.executable, "-c", PRELUDE + textwrap.dedent(program)], check=True)

    return capped


def test_answers_passages_and_prompts_past_their_limits(capped):
    capped("""
        guard = Guard(detector=ScriptedDetector())
        assert "1,000,000 char" in refusal(guard.check, "Yes. " * 10**7, context="a")
        assert "1,000,000 char" in refusal(list, guard.stream(itertools.repeat("word " * 1000), context="a"))
        assert "1,000,000 passages" in refusal(guard.check, "Paris.", context=itertools.repeat("a"))
        assert "20,000,000 char" in refusal(guard.check, "Paris.", context="a", prompt="Why? " * 10**7)
        deep = []
        for _ in range(10**5):
            deep = [deep]
        assert "too deeply" in refusal(guard.check, "Paris.", context={"a": deep})
    """)


@pytest.mark.model
def test_evidence_past_its_limits(capped):
    capped("""
        check = Guard().check
        assert "20,000,000 char" in refusal(check, "Paris.", context="Some text. " * 10**7)
        document = {"text": "a", "metadata": {"b": "c " * 2 * 10**7}}
        assert "20,000,000 char" in refusal(check, "Paris.", context=document)
        assert "200 levels" in refusal(check, "Paris.", context="[" * 201 + "[1]" + "]" * 201)
        assert "200 levels" in refusal(check, "Paris.", context="[" * 10**6 + "1")
    """)


@pytest.mark.model
def test_no_single_piece_of_text_reaches_the_model_whole(capped):
    capped("""
        long = "7 ; " * 2400
        for answer, context, prompt in [
            (f"| Name | Code |\\n|-|-|\\n| a | {long} |", "Some text.", ""),
            ("The code is 7.", {"code " + long: long}, ""),
            ("The code is 7.", f"| Code {long} |\\n|-|\\n| {long} |", ""),
            ("The code is 7.", "Some text.", f"```\\nThe code is {long * 3}\\n```"),
        ]:
            report = Guard().check(answer, context=context, prompt=prompt)
            assert report.error is None and report.risk is not None, report.error
    """)


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [("a.jsonl.gz", b"{", b" "), ("a.json.gz", b"[\n", b"\n"), ("a.csv.gz", b'response\n"', b"\n")],
)
def test_a_small_archive_with_one_huge_row(capped, tmp_path, name, start, end):
    unit = b"a" * 999 + end
    block = gzip.compress(unit * (2**22 // len(unit)))
    (tmp_path / name).write_bytes(gzip.compress(start) + block * 50)
    capped(f"""
        from halluguard.rows import read_rows
        assert "67,108,864 characters" in str(next(read_rows({str(tmp_path / name)!r})))
    """)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("unit", ["The fee is $90. ", "- It is:\n", "| a | 1 |\n", "one, ", "**["])
def test_ten_times_the_text_takes_ten_times_the_calls(reader, unit):
    def calls(characters):
        count = 0

        def note(*_):
            nonlocal count
            count += 1

        sys.setprofile(note)
        try:
            READERS[reader](repeated(unit, characters))
        finally:
            sys.setprofile(None)
        return count

    READERS[reader](unit)  # loads the word lists
    assert calls(10_000) < 13 * calls(1000)
