import base64
import datetime
import io
import zipfile

import pytest
from openpyxl import Workbook
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from halluguard import documents
from halluguard.errors import InputError
from halluguard.evidence.chat import read_chat
from halluguard.evidence.passages import read_evidence
from halluguard.files import read_documents

TABLE = "| Plan | Fee |\n| --- | --- |\n| Basic | £4 |"
PAGE = """<html><head><script>var fee = "£90";</script><style>p { top: 90px }</style></head><body>
<!-- It was £90. --><p>The caf&eacute; charges &pound;4.</p>
<table><tr><td>Plan</td><td>Fee</td></tr><tr><td>Basic</td><td>&#163;4</td></tr></table></body></html>"""


def saved(save, *args):
    save(file := io.BytesIO(), *args)
    return file.getvalue()


def scan():
    return saved(Image.new("RGB", (8, 8)).save, "pdf")


def pdf(*more):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, content = PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(200, 200)
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page.update(named(Resources=named(Font=named(F=font))))
    content.set_data(b"BT /F 12 Tf 10 100 Td (The fee is $4.) Tj ET")
    page.replace_contents(content)
    for other in more:
        writer.append(io.BytesIO(other))
    return saved(writer.write)


def docx():
    rows = "".join(
        f"<w:tr>{''.join(f'<w:tc><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>' for text in row)}</w:tr>"
        for row in [("Plan", "Fee"), ("Basic", "£4")]
    )
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        body = f'<w:document xmlns:w="{space}"><w:body><w:tbl>{rows}</w:tbl></w:body></w:document>'
        archive.writestr("word/document.xml", body)
    return file.getvalue()


def xlsx(*more):
    book = Workbook()
    for row in [["Price list"], [], [None, "Plan", "Fee"], [None, "Basic", 4], *more]:
        book.active.append(row)
    book.active["C4"].number_format = "[$£-809]#,##0.00"
    book.active["C5"].number_format = "0%"
    return saved(book.save)


FILES = {
    "a.pdf": (pdf(), "The fee is $4."),
    "b.docx": (docx(), TABLE),
    "c.xlsx": (xlsx(), f"## Sheet\n\nPrice list\n\n{TABLE}"),
    "d.html": (PAGE.encode(), f"The café charges £4.\n\n{TABLE}"),
    "e.csv": ("Plan,Fee\r\nBasic,£4".encode("utf-8-sig"), TABLE),
}


def test_a_folder_is_read_and_what_is_left_out_is_named(tmp_path, caplog):
    others = {"f.pdf": scan(), "g.pdf": pdf(scan()), "slides.pptx": b"", ".hidden": b"", "~$b.docx": b""}
    for name, data in {**{name: data for name, (data, _) in FILES.items()}, **others}.items():
        (tmp_path / name).write_bytes(data)
    assert read_documents([tmp_path]) == [*(text for _, text in FILES.values()), "", "The fee is $4."]
    unknown, scanned, partly = caplog.messages
    assert ("slides.pptx" in unknown, "f.pdf holds no text" in scanned, "not read: 2" in partly) == (
        True,
    ) * 3


@pytest.mark.parametrize("name", FILES)
def test_an_attachment_is_read_as_the_file_is(name):
    block = {"type": "input_file", "filename": name, "file_data": base64.b64encode(FILES[name][0]).decode()}
    assert read_chat([{"role": "user", "content": [block]}]).passages[0].text == FILES[name][1]


@pytest.mark.parametrize(
    "text",
    [
        "Plan;Fee;Seats\nBasic;4,50;1\nTeam plus;35,00;5",
        'Plan, Fee, Seats\n\nBasic, "4,50", 1\n,,\n"Team\nplus", "35,00", 5\n  \n',
        'Price list,,\nAs of,1 May,\nPlan,Fee,Seats\nBasic,"4,50",1\nTeam plus,"35,00",5',
        "Details\tValues\t\nPlan\tFee\tSeats\nBasic\t4,50\t1\nTeam plus\t35,00\t5",
    ],
)
def test_a_csv_file_as_people_save_it_gives_the_same_table(text):
    table = "| Plan | Fee | Seats |\n| --- | --- | --- |\n| Basic | 4,50 | 1 |\n| Team plus | 35,00 | 5 |"
    assert documents.read_document(text.encode(), "a.csv").text.endswith(table)


@pytest.mark.parametrize("header", [",2025,2026", "Plan,,Seats"])
def test_a_header_with_a_blank_cell_stays_the_header(header):
    text = documents.read_document(f"{header}\nBasic,4,1\nTeam,35,5".encode(), "a.csv").text
    assert text.startswith(f"| {header.replace(',', ' | ')} |")


def test_cells_keep_their_units_and_a_formula_without_a_result_is_named():
    text, unread = documents.read_document(
        xlsx([None, datetime.date(2026, 5, 1), 0.07], [None, "=1+1"]), "a.xlsx"
    )
    assert text.endswith("| 2026-05-01 | 7% |")
    assert "no saved result" in unread


@pytest.mark.parametrize("name", ["a.pdf", "b.docx", "c.xlsx"])
def test_a_damaged_file_is_refused(name):
    with pytest.raises(InputError, match=f"Cannot read {name}"):
        documents.read_document(FILES[name][0][:150], name)


@pytest.mark.parametrize("limit", ["MAX_UNPACKED", "MAX_CELLS"])
def test_a_file_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(documents, limit, 5)
    with pytest.raises(InputError, match="over 5"):
        documents.read_document(xlsx(), "a.xlsx")


def test_html_as_context_keeps_its_offsets_and_loses_what_is_unseen():
    text = read_evidence(PAGE).passages[0].text
    assert "90" not in text
    assert "The café charges £4." in " ".join(text.split())
    assert (len(text), text.index("<table>")) == (len(PAGE), PAGE.index("<table>"))


@pytest.mark.parametrize(
    "text",
    [
        "Add `<script>go()</script>`.",
        "```\n<!-- a -->\n```",
        "R&D, ?a=1&copy=2",
        '{"a": "&quot;"}',
        "a <!-- b",
    ],
)
def test_text_that_only_mentions_markup_is_kept(text):
    assert read_evidence(text).passages[0].text == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["prices.txt", "prices.csv"])
def test_text_is_read_as_windows_saves_it(name, encoding):
    text = "item;price\r\nCafé;£4\r\n"
    assert documents.read_document(text.encode(encoding), name) == documents.read_document(
        text.encode(), name
    )


@pytest.mark.parametrize(("encoding", "text"), [("cp932", "返品は30日以内"), ("cp1252", "A1 £4")])
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.html"])
def test_an_older_encoding_is_refused_and_never_misread(name, encoding, text):
    with pytest.raises(InputError, match="is not UTF-8 text"):
        documents.read_document(text.encode(encoding), name)


@pytest.mark.parametrize("data", [rb"{\rtf1 Fee \'a34}", "Fee".encode("utf-16")[:-1], b"PK\3\4\0\0"])
def test_what_is_not_plain_text_is_refused(data):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        documents.read_document(data, "a")


def test_merged_cells_and_raised_digits_keep_their_meaning():
    page = (
        b"<table><tr><th>Plan</th><th>Fee</th><th>Term</th></tr>"
        b"<tr><td rowspan=2>Pro</td><td>$40<sup>1</sup></td><td rowspan=2>1<sup>st</sup> year</td></tr>"
        b"<tr><td>$9</td></tr><tr><td>Max</td><td>$70</td><td>any</td></tr></table>"
    )
    rows = documents.read_document(page, "a.html").text.splitlines()[2:]
    assert rows == ["| Pro | $40^1 | 1st year |", "| Pro | $9 | 1st year |", "| Max | $70 | any |"]
