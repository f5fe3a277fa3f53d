"""The same rows, saved as people and their tools save them."""

import csv
import gzip
import io
import json
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard.errors import InputError
from halluguard.rows import Row, RowError, lines, read_rows

ROWS = [
    {
        "id": "007",
        "prompt": "Fees; and, returns?",
        "context": ['It\'s "free", always.\nCafé too.', "Returns take 30 days."],
        "response": ' Yes; "free",\nalways. Returns take 90 days.',
        "spans": [[35, 42]],
        "label": 1,
    },
    {"id": "1e5", "prompt": "", "context": ["[1] NA"], "response": "NA", "spans": [], "label": 0},
]


def content(rows):
    return [(r.id, r.prompt, [p.text for p in r.context], r.response, r.spans, r.label) for r in rows]


EXPECTED = [
    (r["id"], r["prompt"], r["context"], r["response"], tuple(map(tuple, r["spans"])), r["label"])
    for r in ROWS
]


def table(rows=ROWS, write=json.dumps, name=str, **dialect):
    out = io.StringIO()
    writer = csv.writer(out, **dialect)
    writer.writerow(map(name, rows[0]))
    writer.writerows([write(v) if isinstance(v, list) else v for v in row.values()] for row in rows)
    return out.getvalue()


def renamed(**names):
    return [{names.get(key, key): value for key, value in row.items()} for row in ROWS]


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([json.dumps(cell) if isinstance(cell, list) else cell for cell in row])
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), out := io.BytesIO())
    return out.getvalue()


RAGAS = renamed(prompt="user_input", context="retrieved_contexts")
DEEPEVAL = renamed(prompt="input", context="retrieval_context", response="actual_output")
FILES = {
    "lines.json": json_lines(ROWS),
    "loose.jsonl": json_lines([{**ROWS[0], "label": "1", "spans": [[35.0, 42.0]]}, ROWS[1]]),
    "typed.csv": table(write=lambda value: json.dumps(value).replace("\\n", "\n")),
    "spaced.csv": table(write=lambda value: json.dumps(value, separators=(",\xa0", ":"))),
    "list.json": json.dumps(ROWS),
    "indented.jsonl": "\ufeff\n" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
    "jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped.json": json.dumps({"version": 1, "tags": ["a"], "data": ROWS}, indent=1),
    "columns.json": json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
    "pandas.json": json.dumps({key: dict(enumerate(row[key] for row in ROWS)) for key in ROWS[0]}),
    "plain.csv": table(),
    "python.csv": table(write=repr),
    "numpy.csv": table(write=lambda value: str(np.array(value))),
    "array.csv": table(write=lambda value: repr(np.array(value, dtype=object if value else None))),
    "arrays.csv": table(write=lambda value: str([np.array(v) if isinstance(v, list) else v for v in value])),
    "excel.csv": "\ufeff" + table(delimiter=";", name=str.upper) + ";;;;;\r\n\r\n",
    "windows.csv": table(write=repr).encode("cp1252"),
    "unicode.txt": table(write=repr, delimiter="\t").encode("utf-16"),
    "powershell.jsonl": json_lines(ROWS).encode("utf-16"),
    "book.xlsx": workbook(
        Notes=[["Exported today"]], Rows=[["Answers"], [], list(ROWS[0]), *(row.values() for row in ROWS), []]
    ),
    "declared.csv": "sep=|\r\n" + table(delimiter="|"),
    "titled.csv": "Answer,,\nExported today; by hand\n\n" + table(quoting=csv.QUOTE_ALL),
    "mac.csv": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "joined.csv": table(ROWS[:1]) + "\ufeff" + table(ROWS[1:]),
    "floats.csv": table([{**row, "label": f"{row['label']},0"} for row in ROWS], delimiter=";"),
    "booleans.tsv": table(
        [{**row, "label": str(bool(row["label"])).upper()} for row in ROWS], delimiter="\t"
    ),
    "ragas.csv": table([{"answer": "The expected one.", **row} for row in RAGAS], write=repr),
    "old-ragas.parquet": parquet(renamed(prompt="question", context="contexts", response="answer")),
    "deepeval.csv": table(
        [{"context": "Ideal.", **r, "retrieval_context": "|".join(r["retrieval_context"])} for r in DEEPEVAL],
        name=lambda name: name.replace("_", " ").title(),
    ),
    "deepeval-run.json": json.dumps(
        {"testCases": renamed(prompt="input", context="retrievalContext", response="actualOutput")}
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(data, name="rows.csv", **options):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return list(read_rows(tmp_path / name, **options))

    return read


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_rows_from_a_file_gzipped_and_from_stdin(read, name, monkeypatch):
    data = FILES[name].encode() if isinstance(FILES[name], str) else FILES[name]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    for rows in (read(data, name), read(gzip.compress(data), f"{name}.gz"), list(read_rows("-"))):
        assert content(rows) == EXPECTED


def test_other_names_are_mapped(read):
    rows = [{"answer": "no", "out": {"text": "yes"}, "Source Docs": "a"}]
    columns = {"response": "out.text", "context": "source_docs"}
    for row in (*read(json_lines(rows), "r.jsonl", columns=columns), *read(parquet(rows), columns=columns)):
        assert (row.response, row.context[0].text) == ("yes", "a")
    assert "no column `docs`" in str(read("response\nyes", columns={"context": "docs"})[0])
    with pytest.raises(InputError, match='no field "reply"'):
        read("response\nyes", columns={"reply": "response"})


def test_a_blank_answer_is_not_replaced_by_the_expected_one(read):
    assert "is empty" in str(read("response,answer\n,Paris")[0])


def test_the_gaps_and_numbers_of_pandas(read):
    [row] = read('{"id": 7.0, "response": "a", "prompt": NaN, "context": NaN, "label": NaN}', "r.jsonl")
    assert (row.id, row.prompt, row.context, row.label) == (7, "", (), None)


@pytest.mark.parametrize(
    ("cell", "passages"),
    [
        ("[1] Fees are due. [2]", ["[1] Fees are due. [2]"]),
        ("{name} pays", ["{name} pays"]),
        ("[{'fee': 5}\n {'fee': None}]", ['{"fee": 5}', '{"fee": null}']),
        ("A.|| a | b |\n|---|---|\n|1|2|\nFee | tax", ["A.", "| a | b |\n|---|---|\n|1|2|\nFee | tax"]),
        ("x" * 500_000, ["x" * 500_000]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_cells_of_evidence(read, cell, passages):
    [row] = read(table([{"actual_output": "a", "retrieval_context": cell}]))
    assert [passage.text for passage in row.context] == passages


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("reply,docs\nsecret,b", "are: reply, docs. Name the right one with --column response=NAME"),
        ("The secret is out today, and the secret is safe.", "--column response=NAME"),
        (workbook(Rows=[["reply", "docs"], ["secret", "b"]]), "are: reply, docs."),
        (b"PK\x03\x04", "damaged or locked"),
        ("response,context,context\nsecret,b,c", "named `context`"),
        ("response,context\nsecret, yes,b", "row 2: The row has 3 cells"),
        ('response,context\n"secret,b\nc,d', "row 2: A quote"),
        ("response,context\nsecret,\"['a', 'cut sh\"", "cut short"),
        ("response,context\nsecret,['a' ... 'z']", "cut short"),
        ("response,label\nsecret,maybe", "neither 0 nor 1"),
        (parquet(ROWS)[:-20], "damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_ambiguous_or_damaged_is_named(read, data, message):
    [error] = read(data)
    assert message in str(error)
    assert "secret" not in str(error)


def test_a_broken_first_line_loses_no_other_and_broken_json_names_its_line(read):
    assert content(read('{"id": 1,\n' + json_lines(ROWS), "r.jsonl")[1:]) == EXPECTED
    assert "r.json:3: " in str(read('[\n {"response": "a"}\n {"response": "b"}\n]', "r.json")[0])


def test_every_sheet_of_answers_is_read(read):
    sheet = [["id", "response", "context"], [7, "Yes.", "#N/A"]]
    rows = read(workbook(May=sheet, June=sheet), "b.xlsx")
    assert [(row.id, row.context, row.where.partition("b.xlsx")[2]) for row in rows] == [
        ("7", (), ":May:row 2"),
        ("7", (), ":June:row 2"),
    ]


def test_a_csv_file_of_several_blocks_loses_nothing(read, monkeypatch):
    monkeypatch.setattr(lines, "MAX_TEXT", 97)
    assert content(read(table(ROWS * 20, write=repr))) == EXPECTED * 20


def test_a_missing_extra_names_the_fix(read, monkeypatch):
    data = parquet(ROWS)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r'pip install "\.\[parquet\]"'):
        read(data)


@settings(max_examples=300)
@given(st.sampled_from(list(FILES)), st.integers(0, 500), st.integers(0, 9), st.binary(max_size=3))
def test_a_damaged_file_gives_rows_or_our_errors(tmp_path_factory, name, at, lost, added):
    data = FILES[name].encode() if isinstance(FILES[name], str) else FILES[name]
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data[: 4 + at] + added + data[4 + at + lost :])
    assert all(isinstance(row, Row | RowError) for row in read_rows(path))


def test_a_stray_first_line_loses_no_row_of_a_log(read):
    stray, *rows = read(
        b"Starting up\n" + "".join(json.dumps(row) + "\n" for row in ROWS).encode(), "app.log"
    )
    assert isinstance(stray, RowError)
    assert content(rows) == EXPECTED
