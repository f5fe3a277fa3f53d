"""Records in any form are read as one kind of table."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard.evidence.records import passage_snippets
from halluguard.values.comparisons import comparisons

ROWS = [("Oslo", 5210), ("Lima", 980), ("Pune", 1310)]
FORMS = {
    "objects": json.dumps([{"depot": d, "parcels": n} for d, n in ROWS]),
    "columns": json.dumps({"columns": ["depot", "parcels"], "rows": ROWS}),
    "query": json.dumps({"sql": "SELECT d.depot, SUM(a, b) AS parcels FROM d", "rows": ROWS}),
    "tuples": f"SQLQuery: SELECT depot, parcels FROM t\nSQLResult: {ROWS}",
    "python": "Found: " + str([{"depot": d, "parcels": n} for d, n in ROWS]),
    "csv": 'depot,parcels\r\nOslo,5210\r\n"Lima",980\r\nPune,1310\r\n',
    "semicolons": "Last week.\n\ndepot;parcels\nOslo;5210\nLima;980\nPune;1310",
    "tabs": "depot\tparcels\nOslo\t5210\nLima\t980\nPune\t1310",
    "markdown": "|depot|parcels|\n|-|-:|\n| **Oslo** | 5210 |\n| Lima | 980 |\n| Pune | 1310 |\n\nThe end.",
    "psql": " depot | parcels\n----+----\n Oslo  | 5210\n Lima  |  980\n Pune  | 1310\n(3 rows)",
    "html": "<table><tr><th>depot<th>parcels"
    + "".join(f"<tr><td>{d}</td><td>{n}</td>" for d, n in ROWS)
    + "</table>",
}


def table_of(text):
    return next(snippet.table for snippet in passage_snippets(text) if snippet.table)


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_rows(text):
    rows = [snippet for snippet in passage_snippets(text) if snippet.table]
    assert [row.text for row in rows] == [f"depot: {d};\nparcels: {n}" for d, n in ROWS]
    assert "Lima" in text[rows[1].start : rows[1].end] and "Oslo" not in text[rows[1].start : rows[1].end]
    assert rows[0].table.names == ["Oslo", "Lima", "Pune"]
    assert rows[0].table.amounts == {"parcels": {0: 5210, 1: 980, 2: 1310}}


@pytest.mark.parametrize(
    ("record", "read"),
    [
        ('{"price_cents": 1800}', "price: 18.00"),
        ('{"fee_cents": -250, "currency": "eur"}', "fee: -€2.50;\ncurrency: eur"),
        ('{"every": "P2W"}', "every: 2 weeks"),
        ('{"wait": "PT1H30M"}', "wait: 1 hour 30 minutes"),
        ('{"due": "2026-03-09T17:03:00Z"}', "due: March 9, 2026 at 17:03 UTC"),
        ('{"created": 1778716800}', "created: May 14, 2026 at 00:00 UTC"),
        ("{'day': datetime.date(2026, 3, 1), 'net': Decimal('9.50')}", "day: March 1, 2026;\nnet: 9.50"),
    ],
)
def test_cells_are_read_as_a_person_would_say_them(record, read):
    assert [snippet.text for snippet in passage_snippets(record)] == [read]


def test_prose_with_commas_is_no_table():
    text = "Red, green and blue.\nTea, coffee and milk.\nIt costs 1,200\nor 1,300\nor 1,400"
    assert not any(snippet.table for snippet in passage_snippets(text))


def test_rankings_and_directions_are_written_out():
    table = table_of("line,units_2025,units_2026\nTents,800,920\nBoots,1500,1350\nPacks,640,832")
    found = list(comparisons(table, table.rows_named("Boots grew.", []), ["units 2026", "units 2025"]))
    assert "units 2026: highest Boots 1350, then Tents 920, lowest Packs 832" in found
    assert any("below units 2025 for 1 of 3: Boots (down 10%)" in statement for statement in found)


def test_a_series_is_read_oldest_first_whatever_its_order():
    table = table_of("month,users\n2026-03,90\n2026-02,120\n2026-01,100")
    assert next(comparisons(table, [], ["users"])) == (
        "users rose in 1 of 2: February 2026 (up 20%); fell in 1 of 2: March 2026 (down 25%)"
    )


PARTS = [*"|,;\t\n\"'{}[]():", "  ", "a", "b c", "12", "-", "<tr>", "<td>", "</table>", "null", "\\"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PARTS), max_size=30).map("".join))
def test_any_text_is_read_with_spans_inside_it(text):
    for snippet in passage_snippets(text):
        assert 0 <= snippet.start <= snippet.end <= len(text)
        if table := snippet.table:
            assert all(comparisons(table, [snippet.row], list(table.amounts)))


def test_a_greeting_is_no_header():
    letter = "Team,\nHana books the photographer, and Lucan updates the page.\nBye"
    assert not any(snippet.table for snippet in passage_snippets(letter))


def test_opening_hours_name_like_days_together_and_the_missing_ones():
    hours = {"Tuesday": "9:0-17:30", "Wednesday": "9:0-17:30", "Saturday": "10:0-14:0"}
    (snippet,) = passage_snippets(json.dumps({"opening_hours": hours}))
    assert snippet.text.split(";\n") == [
        "Monday, Thursday, Friday, Sunday: no hours (closed)",
        "Tuesday, Wednesday: 9:00-17:30",
        "Saturday: 10:00-14:00",
        "not daily",
    ]


@pytest.mark.parametrize(
    "record",
    [
        {"hours": {"Tuesday": 8, "Wednesday": 6}},
        {"weekend_hours": {"Saturday": "9:00-12:00", "Sunday": "9:00-11:00"}},
    ],
)
def test_other_data_by_weekday_says_nothing_of_the_missing_days(record):
    (snippet,) = passage_snippets(json.dumps(record))
    assert "Monday" not in snippet.text
