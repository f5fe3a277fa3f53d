import gzip
import io
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard.errors import InputError
from halluguard.rows import Row, RowError, lines, parse_row, read_rows

GOOD = json.dumps({"id": 7, "response": "One.\u2028Two.", "context": "a"}, ensure_ascii=False).encode()


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "rows").write_bytes(data)
        return list(read_rows(tmp_path / "rows", **options))

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_bom_crlf_blank_lines_gzip_and_stdin_change_nothing(read, pack, monkeypatch):
    data = pack(b"\xef\xbb\xbf" + GOOD + b"\r\n \r\n" + GOOD)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    for found in (read(data), list(read_rows("-"))):
        assert [(r.id, r.response, r.where[-2:]) for r in found] == [
            (7, "One.\u2028Two.", ":1"),
            (7, "One.\u2028Two.", ":3"),
        ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"response": "secret', "not JSON"),
        (b'["secret"]', "not a JSON object"),
        (b'{"response": "secret \xff"}', "not UTF-8"),
        (b"[" * 100_000, "too deeply"),
        ({"response": None}, "`response` is empty or not a string"),
        ({"context": 4}, "`context`"),
        ({"prompt": ["secret"]}, "`prompt`"),
        ({"id": []}, "`id`"),
        ({"label": "secret"}, "neither 0 nor 1"),
        ({"spans": [[0, 7]]}, "out of range"),
        ({"spans": [0, 2]}, "not a pair"),
        ({"spans": [[0, 2]], "label": 0}, "`label` is 0"),
        ({"spans": [], "label": 1}, "`label` is 1"),
        ({"sentences": [{"text": "other", "label": 1}]}, "not in `response`"),
        ({"paraphrases": "secret"}, "list of strings"),
        ({"must_flag": ["other"]}, "not part of `response`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_names_its_line_and_loses_no_other(read, line, problem):
    line = line if isinstance(line, bytes) else json.dumps({"response": "secret", **line}).encode()
    first, error, last = read(b"\n".join([GOOD, line, GOOD]))
    assert first.id == last.id == 7
    assert "rows:2: " in str(error)
    assert problem in str(error)
    assert "secret" not in str(error)


def test_labels_can_be_ignored(read):
    assert read(b'{"response": "a", "label": "billing"}', labels=False)[0].label is None


def test_a_line_past_the_limit_is_skipped(read, monkeypatch):
    monkeypatch.setattr(lines, "MAX_TEXT", 100)
    _, error, row = read(GOOD + b"\n" + b"x" * 450 + b"\n" + GOOD)
    assert "Save shorter rows" in str(error)
    assert row.where.endswith(":3")


def test_a_cut_archive_keeps_the_rows_before_the_cut(read):
    *found, error = read(gzip.compress((GOOD + b"\n") * 3)[:-6])
    assert len(found) == 3
    assert "cut short" in str(error)


def test_an_unreadable_file_is_refused(read, tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        list(read_rows([tmp_path / "absent"]))
    assert "Save it as UTF-8" in str(read(GOOD.decode().encode("utf-16-le"))[0])


def test_a_span_is_bad_if_it_overlaps_a_labelled_one():
    row = parse_row(
        {"response": "No. No. No.", "sentences": [{"text": "No.", "label": n} for n in (0, 1, 0)]}
    )
    assert (row.label, row.spans) == (1, ((4, 7),))
    assert [row.is_bad(*span) for span in [(0, 4), (0, 5), (6, 9), (7, 9)]] == [False, True, True, False]
    assert parse_row({"response": "No.", "label": 1}).is_bad(0, 3) is None


def test_rows_with_the_same_sources_share_a_group():
    a, b, c = (parse_row({"response": "r", "context": list(texts)}).group for texts in ("xy", "yx", "xz"))
    assert a == b != c


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "label"]), inner),
    max_leaves=5,
)


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(list(Row.__dataclass_fields__)), JSON, max_size=2))
def test_any_fields_give_a_row_or_a_row_error(fields):
    try:
        row = parse_row({"response": "ab", **fields}, "here")
    except RowError as error:
        assert str(error).startswith("here: `")
    else:
        assert row.label in (None, 0, 1)
