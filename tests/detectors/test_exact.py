import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard.detectors.exact import Facts


def last(evidence, sentence, prompt=""):
    return Facts([evidence], prompt).check(sentence)[-1]


@pytest.mark.parametrize(
    ("evidence", "claim"),
    [
        ("1,500,000 users", "1.5 million users"),
        ("USD 12,500,000", "$12.5M"),
        ("hours Monday: 9:0-17:0", "5 pm"),
        ("hours: 8:30-21:30", "8:30 am"),
        ("closes at five pm", "17:00"),
        ("1.234,56 €", "€1,234.56"),
        ("90 minutes", "an hour and a half"),
        ("1500 ml", "1.5 litres"),
        ("1200W", "1,200-watt"),
        ("5 miles", "8 km"),
        ("350°F", "175°C"),
        ("two-year warranty", "24 months"),
        ("delivery: 2026-05-14", "May 14th"),
        ("delivery: 2026-05-14", "in 2026"),
        ("In 2015 it opened, on May 5.", "5 May 2015"),
        ("flights price eur: 129; seats: 4", "€129"),
        ("total: 59.9\ncurrency: GBP", "£59.90"),
        ("amount cents: 1299", "$12.99"),
        ("Smith, 45, said so", "a 45-year-old"),
        ("the third quarter", "Q3"),
        ("$4,870,000", "nearly $5 million"),
        ("1,487 staff", "over 1,000 staff"),
        ("25% of them", "a quarter of them"),
        ("version 2.4.1", "version 2.4"),
        ("https://www.acme.com/help/", "acme.com/help"),
        ("order ORD-4471", "order 4471"),
        ("the X 200 model", "the X200"),
        ("+1 555-010-4477", "(555) 010-4477"),
    ],
)
def test_same_value_spelled_another_way(evidence, claim):
    finding = last(evidence, f"It is {claim}.")
    assert (finding.status, finding.decisive) == ("same", False)
    assert finding.sources


@pytest.mark.parametrize(
    ("evidence", "claim", "status"),
    [
        ("5 mg", "5 g", "conflict"),
        ("60 requests per minute", "60 requests per second", "conflict"),
        ("price eur: 129", "$129", "conflict"),
        ("$12.5 million", "$12.5 billion", "conflict"),
        ("-5°C", "5°C", "conflict"),
        ("30 days, or 15 days for sale items", "45 days", "absent"),
        ("45 staff on Route 45 serve id: 45", "45 days", "absent"),
        ("$4,870,000", "$5 million", "absent"),
        ("1,487 staff", "over 1,500 staff", "absent"),
        ("free over $150", "free over $100", "absent"),
        ("28 days", "up to 30 days", "absent"),
        ("hours: 9:0-17:0", "5 am", "absent"),
        ("2026-05-14", "May 15", "absent"),
        ("2026-05-14", "May 14, 2025", "absent"),
        ("Python 3.10", "Python 3.1", "absent"),
        ("https://acme.com/help", "https://acme.com/help/returns", "absent"),
        ("help@acme.com", "returns@acme.com", "absent"),
        ("ORD-4471", "ORD-4417", "absent"),
        ("One passage.", "so [2]", "absent"),
    ],
)
def test_a_changed_value_is_decisive(evidence, claim, status):
    finding = last(evidence, f"It is {claim}.")
    assert (finding.status, finding.decisive) == (status, True)


@pytest.mark.parametrize(
    ("evidence", "sentence"),
    [
        ("Ann and Bo wrote in.", "Two people wrote in."),
        ("hours Monday: 9:0-17:0", "It opens seven days a week."),
        ("Large orders ship free.", "For example, if you spend $80, it ships free."),
        ("created: 1778716800", "It was placed on May 14."),
        ("Open Mon-Fri 9-5.", "It closes at 5 pm."),
        ("At most 4 g a day.", "Take at most 4 g in 24 hours."),
        ("amount: 1299", "You paid $12.99."),
    ],
)
def test_counts_and_inferences_are_left_to_the_model(evidence, sentence):
    finding = last(evidence, sentence)
    assert (finding.status, finding.decisive) == ("absent", False)


@pytest.mark.parametrize(
    ("evidence", "sentence", "right", "wrong"),
    [
        ("allowance days: 25\nused days: 7", "You have {} days left.", "18", "19"),
        ("Basic is $10 and Pro is $25.", "Pro costs ${} more.", "15", "12"),
        ("Tea is $4, cake $6 and soup $7.", "The total is ${}.", "17", "18"),
        ("A ticket is €129.", "Two tickets cost €{}.", "258", "248"),
        ("It is $25 per month.", "That is ${} a year.", "300", "250"),
        ("A room is $120 a night. Cleaning is $30.", "For 2 nights the total is ${}.", "270", "280"),
        ("It is $80, and members get 25% off.", "With the discount it is ${}.", "60", "65"),
        ("Ordered on March 3, 2026. Return within 30 days.", "Return it by April {}.", "2", "3"),
        ("Born in 1950, he died in 2010.", "He died aged {}.", "60", "62"),
    ],
)
def test_arithmetic(evidence, sentence, right, wrong):
    findings = Facts([evidence], "").check(sentence.format(right))
    assert findings[-1].status == "derived"
    assert not any(finding.decisive for finding in findings)
    assert last(evidence, sentence.format(wrong)).decisive


@pytest.mark.parametrize(("total", "status"), [(17, "derived"), (19, "absent")])
def test_counts_that_the_answer_listed_add_up_to_a_measure(total, status):
    parts = "Crew get 10 days of training, 4 field days and 3 exam days."
    facts = Facts([parts])
    facts.check(parts)
    assert facts.check(f"That is {total} days in total.")[0].status == status


def test_a_count_may_come_from_the_question_and_a_result_feeds_the_next_sentence():
    facts = Facts(["Seats are $15 each.", "Postage is $4."], "How much are 3 seats?")
    assert facts.check("They cost $45.")[0].reason == "$45: 3 × $15"
    (total,) = facts.check("With postage, that is $49.")
    assert (total.status, set(total.sources)) == ("derived", {(0, 10, 13), (1, 11, 13)})


def test_operands_are_found_at_the_end_of_long_evidence():
    filler = " ".join(f"Widget {n} weighs a lot and sells at ${1000 + 7 * n}." for n in range(2000))
    facts = Facts([filler, "The kayak rents for $40.", "A paddle rents for $9."], "")
    assert facts.check("A kayak and a paddle come to $49.")[0].status == "derived"


def test_a_value_from_the_question_is_not_evidence():
    finding = last("Returns take 30 days.", "You have 90 days.", "I was promised ninety days.")
    assert (finding.status, finding.sources, finding.decisive) == ("user", (), False)


def test_numbers_about_the_answer_are_skipped():
    assert Facts(["Text."], "").check("Here is step 3 in 100 words.") == []


def test_explains_from_the_given_spans():
    passages = ["Shipping takes 5 days.", "Returns cost $3 and take 30 days."]
    facts = Facts(passages, "")
    returns = [("", passages[1])]
    (absent,), (misplaced,) = facts.check("Returns take 45 days."), facts.check("Returns take 5 days.")
    assert facts.explain(absent, "Returns take 45 days.", returns) == "45 days: the source says 30 days"
    assert facts.explain(absent, "Returns take 45 days.", []) == "45 days: not in the sources"
    assert misplaced.status == "same"
    assert facts.explain(misplaced, "Returns take 5 days.", returns) == "5 days: the source says 30 days"


WORDS = [
    "0",
    "1",
    "2",
    "5",
    "12",
    "30",
    "2024",
    "1.5",
    "½",
    "$5",
    "€9",
    "10%",
    "5pm",
    "17:0",
    "May",
    "31",
    "half",
    "a",
    "an",
    "one",
    "million",
    "hours",
    "days",
    "feet",
    "mg",
    "°C",
    "per",
    "month",
    "and",
    "to",
    "-",
    "about",
    "over",
    "total",
    "left",
    "after",
    "v2.1",
    "Python",
    "AB-123",
    "x.com",
    "[7]",
    "price:",
    "24/7",
    "Q3",
    "1990s",
    ",",
    ".",
    "\n",
]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)


@settings(max_examples=400)
@given(TEXTS, TEXTS, TEXTS)
def test_a_copied_sentence_is_always_supported(sentence, other, prompt):
    assert {finding.status for finding in Facts([other, sentence], prompt).check(sentence)} <= {"same"}


@settings(max_examples=400)
@given(TEXTS, TEXTS, TEXTS)
def test_findings_point_into_their_texts(evidence, sentence, prompt):
    facts = Facts([evidence], prompt)
    for finding in facts.check(sentence):
        assert sentence[finding.start : finding.end].strip()
        assert all(passage == 0 and evidence[start:end] for passage, start, end in finding.sources)
        assert facts.explain(finding, sentence, [("", evidence)]).startswith(finding.text)
        assert not finding.decisive or finding.status in ("absent", "conflict")


@pytest.mark.parametrize(
    ("evidence", "claim"),
    [("5 mW", "5 MW"), ("40 Mb", "40 MB"), ("a balance of −$500", "$500"), ("rate: 0.0125", "1.9%")],
)
def test_values_that_only_look_alike_are_not_the_same(evidence, claim):
    assert last(evidence, f"It is {claim}.").status != "same"


@pytest.mark.parametrize(("evidence", "claim"), [("€31.900", "€31,900"), ("score: 4.27", "4.3")])
def test_separators_and_rounding(evidence, claim):
    assert last(evidence, f"It is {claim}.").status == "same"


def test_an_equation_is_worked_out_whether_it_holds_or_not():
    evidence = "A seat is $18 a month."
    assert not any(f.decisive for f in Facts([evidence]).check("It is 8 × $18 × 12 = $1,728 a year."))
    wrong = last(evidence, "It is 8 × $18 × 12 = $1,782.")
    assert (wrong.decisive, wrong.reason) == (True, "$1,782: 8 × $18 × 12 is 1,728")


@pytest.mark.parametrize(("ends", "holds"), [("4 and 5", True), ("4 and 4.5", False), ("1 and 9", False)])
def test_a_range_must_closely_hold_its_values(ends, holds):
    findings = Facts(["They weighed 4.2 kg, 4.6 kg and 4.9 kg."]).check(f"All were between {ends} kg.")
    assert all(finding.status == "derived" for finding in findings) == holds


@pytest.mark.parametrize(
    ("evidence", "right", "wrong"),
    [
        ("It starts on 1 April 2026, and runs for 24 months.", "31 March 2028", "31 March 2027"),
        ("Sent on June 6, 2025. It takes 3 business days.", "June 11", "June 9"),
    ],
)
def test_counting_on_the_calendar(evidence, right, wrong):
    assert [last(evidence, f"It ends on {day}.").status for day in (right, wrong)] == ["derived", "absent"]


@pytest.mark.parametrize(
    ("source", "sentence", "reason"),
    [
        ("Short of breath for 2 wks.", "She is a 67-year-old woman.", "67-year: not in the sources"),
        ("Card ending 0931.", "The refund is $129.00.", "$129.00: not in the sources"),
        ("Plan: Firm;\nPrice: $120;\nSeats: 25", "Firm has 5 seats.", "5: the source says 25"),
        ("Plan: Solo;\nSeats: 1", "Firm has 5 seats.", "5: not in the sources"),
    ],
)
def test_a_reason_quotes_only_the_same_attribute_of_the_same_thing(source, sentence, reason):
    facts = Facts([source])
    assert facts.explain(facts.check(sentence)[0], sentence, [("", source)]) == reason


def test_a_value_may_be_worked_out_from_a_later_one_in_its_sentence():
    facts = Facts(["A room is €110 a night. The saver rate takes 15% off."], prompt="What about 2 nights?")
    findings = facts.check("You pay €187, as the total of €220 is cut by 15%.")
    assert [finding.status for finding in findings] == ["derived", "derived", "same"]


def test_a_rate_after_apr_is_no_date():
    assert Facts(["Cash advance APR 29%."]).check("The rate is 29%.")[0].status == "same"


def test_a_price_divided_by_a_period_is_no_period():
    facts = Facts(["A ticket is €129. Returns take 30 days."], prompt="How much for two?")
    findings = facts.check("Two tickets cost €258, and returns take 30 weeks.")
    assert [finding.status for finding in findings] == ["user", "derived", "conflict"]


@pytest.mark.parametrize(
    ("record", "claim"), [("avg days to hire: 21", "three weeks"), ("first response min: 312.0", "5.2 hours")]
)
def test_a_key_gives_its_unit_of_time(record, claim):
    assert Facts([record]).check(f"It takes {claim}.")[0].status == "same"


@pytest.mark.parametrize(
    ("source", "sentence", "said"),
    [
        ("Standard shipping takes 5 days.", "Express shipping takes 2 days.", "not in the sources"),
        ("Check-in is at 3 pm.", "Check-out is at 11 am.", "not in the sources"),
        ("Standard shipping takes 5 days.", "Standard shipping takes 2 days.", "the source says 5 days"),
    ],
)
def test_a_reason_quotes_no_value_of_another_thing(source, sentence, said):
    facts = Facts([source])
    assert facts.explain(facts.check(sentence)[0], sentence, [("", source)]).endswith(said)


@pytest.mark.parametrize(("day", "status"), [("10", "derived"), ("8", "absent"), ("12", "absent")])
def test_tomorrow_is_a_day_after_today(day, status):
    facts = Facts(["Today is 9 June 2026. The ferry sails tomorrow."])
    assert facts.check(f"The ferry sails on {day} June 2026.")[0].status == status
