import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard.values.references import find_references
from halluguard.values.scan import find_quantities


@pytest.mark.parametrize(
    ("text", "kind", "value", "unit", "per"),
    [
        ("1.5 million", "number", 1_500_000, None, None),
        ("two hundred and forty-one", "number", 241, None, None),
        ("three point five", "number", 3.5, None, None),
        ("two-thirds", "number", 2 / 3, None, None),
        ("twenty-first", "ordinal", 21, None, None),
        ("USD 12,500,000", "money", 12_500_000, "USD", None),
        ("£3.2bn", "money", 3.2e9, "GBP", None),
        ("$9 per user per month", "money", 9, "USD", "month"),
        ("1,200-watt", "measure", 1200, "watt", None),
        ("1 1/2 cups", "measure", 1.5, "cup", None),
        ("-5 °C", "measure", -5, "°C", None),
        ("an hour and a half", "duration", 1.5, "hour", None),
        ("2 hours and 15 minutes", "duration", 135, "minute", None),
        ("14 business days", "duration", 14, "day", None),
        ("60 requests a minute", "number", 60, None, "minute"),
        ("12.5 per cent", "percent", 12.5, "%", None),
        ("1998", "year", 1998, None, None),
    ],
)
def test_reads_an_amount(text, kind, value, unit, per):
    (found,) = find_quantities(f"it is {text}, they say")
    assert (found.start, found.end) == (6, 6 + len(text))
    assert (found.kind, found.value) == (kind, pytest.approx(value))
    assert (found.unit and found.unit.name, found.per and found.per.name) == (unit, per)


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("2026-05-14", [((2026, 5, 14),)]),
        ("the 14th of May", [((None, 5, 14),)]),
        ("Sept. 2026", [((2026, 9, None),)]),
        ("May 3-5, 2026", [((2026, 5, 3),), ((2026, 5, 5),)]),
        ("5/6/2026", [((2026, 5, 6), (2026, 6, 5))]),
        ("12 a.m.", [((0,),)]),
        ("5:30", [((330,), (1050,))]),
        ("8:30-21:0", [((510,),), ((1260,),)]),
        ("v2.10.1", [((2, 10, 1),)]),
    ],
)
def test_reads_dates_times_and_versions(text, readings):
    assert [quantity.readings for quantity in find_quantities(text)] == readings


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("$5-10", [5, 10]),
        ("2 to 3 million", [2e6, 3e6]),
        ("1-2 hours", [3600, 7200]),
        ("2014-15", [2014, 2015]),
    ],
)
def test_the_ends_of_a_range_share_unit_and_scale(text, amounts):
    low, high = find_quantities(text)
    assert [low.amount, high.amount] == amounts
    assert low.unit == high.unit


@pytest.mark.parametrize(
    "text",
    [
        "One of them left, and no one knows why.",
        "First, repeat steps 3 and 4.",
        "As Passage 2 says [3], you may march on.",
        "See https://example.com/2024/05 about ORD-4471.",
        "2. It costs several hundred dollars.",
    ],
)
def test_other_numbers_are_no_quantities(text):
    assert find_quantities(text) == []


def test_finds_references():
    text = "[docs](https://www.Example.com/a_(b)/), Jo@example.org or (555) 010-4477 on AB-1234 [1, 2]."
    assert [(reference.kind, reference.key) for reference in find_references(text)] == [
        ("url", "example.com/a_(b)"),
        ("email", "jo@example.org"),
        ("phone", "5550104477"),
        ("identifier", "ab1234"),
        ("citation", "1"),
        ("citation", "2"),
    ]


SPELLINGS = """0 1 5 12 30 000 2024 1.5 ½ ٣ $ € % - – / : . , ( [ ] ' s m h k v Q3 ° a an half one twenty
hundred thousand million second thouſand daıly point and to per May sept pm noon feet hours days about over
total left x.com @ A1 USD"""
PIECES = [*SPELLINGS.split(), *[" "] * 30, "\n", "price: "]
NUMBER_SOUP = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@settings(max_examples=500)
@given(NUMBER_SOUP)
def test_spans_are_in_order_and_apart(text):
    spans = sorted((found.start, found.end) for found in [*find_quantities(text), *find_references(text)])
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    assert edges == sorted(edges)
    assert all(start < end for start, end in spans)
