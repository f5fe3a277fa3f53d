"""Typography, emoji and LaTeX change neither offsets nor verdicts."""

import unicodedata

import pytest

from halluguard import Guard
from halluguard.testing import ScriptedDetector
from halluguard.text.reading import LONGEST, parts, plain, read
from halluguard.text.split.splitter import split
from halluguard.values.scan import find_quantities


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("It isn’t “free”.", 'It isn\'t "free".'),
        ("A 30\u2011day re\xadfund of\xa0１５\u202f%.", "A 30-day refund of 15 %."),
        ("It seats 1\u202f200 or 12\xa0000\xa0000.", "It seats 1,200 or 12,000,000."),
        ("🎉 Take 👨\u200d👩\u200d👧 it⚠️now ✅", "Take it now ✅"),
        (decomposed("Zoë’s ﬁrst café."), "Zoë's first café."),
        ("It is \x1b[32m21 ℃\x1b[0m\0.", "It is 21 °C."),
        ("It takes 30\r\ndays.", "It takes 30 days."),
        (r"Take $5\,\text{mg}$ at $25^\circ\mathrm{C}$.", "Take 5 mg at 25°C."),
        (r"It is \(1{,}200 \times 15\% = \boxed{180}\).", "It is 1,200 × 15% = 180."),
        (
            r"Pay $\$45$ for $1\frac{1}{2}$ or $\frac{a + b}{2}$ hours.",
            "Pay $45 for 1 1/2 or a + b / 2 hours.",
        ),
        (r"It costs \$45 \[2\].", "It costs $45 [2]."),
    ],
)
def test_one_spelling(written, meant):
    [sentence] = split(written)
    assert read(sentence).text == plain(written) == meant


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5, or $10 for two.",
        "From $5-$10, $5/$9 or $7 (US$).",
        "It is rated $$ and the other $$$.",
        r"Open C:\temp\new and set {name} to ~5 & more.",
        "Half is ½, and 5 m² is 10³ of them.",
    ],
)
def test_what_only_looks_like_it_stays(text):
    assert plain(text) == text


def test_a_span_leads_back_to_the_whole_of_what_was_written():
    [sentence] = split(decomposed("🎉 The **café** seats 1\u202f200."))
    reading = read(sentence)
    spans = [reading.span(reading.text.index(w), reading.text.index(w) + len(w)) for w in ("café", "1,200")]
    assert [sentence.text[start:end] for start, end in spans] == [decomposed("café"), "1\u202f200"]


@pytest.mark.parametrize(("text", "value"), [("3 × 10^6", 3e6), ("1.5x10^-3 g", 0.0015), ("2 × 10⁴", 2e4)])
def test_powers_of_ten(text, value):
    assert [quantity.value for quantity in find_quantities(text)] == [value]


@pytest.mark.parametrize("cells", [["Basic", "It is a plan. " * 600, "$9"], ["ab"] * 1500, ["x" * 9000]])
def test_a_long_table_row_is_read_in_parts_that_keep_their_columns(cells):
    names = [f"c{index}" for index in range(len(cells))]
    answer = "\n".join(f"|{'|'.join(row)}|" for row in (names, "-" * len(cells), cells))
    row = split(answer)[1]
    found = parts(row)
    assert all(answer[p.start : p.end] == p.text and len(read(p).text) <= LONGEST for p in found)
    assert "".join(p.text for p in found).translate({32: "", 124: ""}) == "".join(cells).replace(" ", "")
    assert f"{names[-1]}: " in read(found[-1]).text


def test_a_step_after_a_non_breaking_space_leaves_its_mark():
    report = Guard(detector=ScriptedDetector("90")).check("1.\xa0Wait 90 days.\n2.\xa0Pay Acme.", context="a")
    assert "[removed]" in report.text


SOURCES = [
    "Café Müller's set menu costs $45. Zoë Åberg is the head chef. The hall seats 1,200 people.",
    "Returns are accepted within 30 days. The restocking fee is 15% of the price. Shipping isn't free.",
    "The usual dose is 5 mg a day. Store it below 25°C. The sample had 3,000,000 cells.",
]


@pytest.mark.model
@pytest.mark.parametrize(
    "retype",
    [str, lambda text: decomposed(text).replace("'", "’").replace(" ", "\xa0")],
    ids=["plain", "typed"],
)
@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("Café Müller’s set menu costs “{}”.", "$45", "$54"),
        ("Returns\xa0are\xa0accepted\xa0within\xa030\u202f{}.", "days", "weeks"),
        ("The hall seats 1\u202f{} people.", "200", "300"),
        ("🎉 Returns are accepted 👨\u200d👩\u200d👧 within {} days 🚚✨.", "30", "90"),
        ("{} is the head chef.", decomposed("Zoë Åberg"), decomposed("Chloé Lefèvre")),
        (r"The usual dose is $5\,\text{{{}}}$ a day.", "mg", "g"),
        (r"The restocking fee is \({}\%\).", "15", "25"),
        (r"Store it below ${}^\circ\text{{C}}$.", "25", "35"),
        (r"The sample had $3 \times 10^{{{}}}$ cells.", "6", "8"),
        ("<think>\nMaybe 90 days? No.\n</think>\n\nReturns are accepted within {} days.", "30", "90"),
        ("<think>30 days.</think>Returns are accepted within {} days.", "30", "90"),
    ],
)
def test_the_real_checker_reads_through_it(answer, right, wrong, retype):
    for value, status in ((right, "supported"), (wrong, "flagged")):
        text = answer.format(value)
        report = Guard().check(text, context=list(map(retype, SOURCES)))
        assert report.sentences[-1].status == status
        assert report.ok == (report.text == text) == (status == "supported")
        assert all(text[x.start : x.end] == x.text for s in report.sentences for x in (s, *s.claims))
