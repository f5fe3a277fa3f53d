"""The exact rules for structured output, and how they weigh what the detector says."""

import pytest

from halluguard import Guard
from halluguard.testing import ScriptedDetector
from tests.structured.chats import faults, system, user

SHIPMENT = """BILL OF LADING MRSK-771204
Shipper: Oakhaven Timber Ltd. Phone 0131 496 0782.
Loaded 3 Feb 2025. Payment is due 14 days after loading.
Gross weight 21.4 tonnes. Freight prepaid. Not hazardous.

| Item | Qty | Unit price |
|---|---|---|
| Oak boards | 40 | £62.50 |
| Ash beams | 25 | £84.00 |

Subtotal £4,600.00. Deposit paid: £1,000.00."""
FREIGHT = {"properties": {"freight": {"type": "string", "enum": ["prepaid", "collect"]}}}
RIGHT = {
    "bl_number": "MRSK-771204",
    "shipper": "Oakhaven Timber Ltd",
    "phone": "+441314960782",
    "loaded": "2025-02-03",
    "due": "2025-02-17",
    "weight_kg": 21400,
    "freight": "prepaid",
    "hazardous": False,
    "currency": "GBP",
    "items": [{"name": "Oak boards", "price": 62.5}, {"name": "Ash beams", "price": 84}],
    "subtotal": 4600,
    "deposit_cents": 100000,
    "balance": 3600,
    "insurer": None,
}


def check(value, *script, context=SHIPMENT, **options):
    return Guard(detector=ScriptedDetector(*script)).check_data(value, context=context, **options)


def test_normalised_and_derived_values_pass_with_their_evidence():
    report = check(RIGHT, schema=FREIGHT)
    assert faults(report) == []
    assert report.text == report.answer
    (excerpt, *_) = next(verdict for verdict in report.sentences if verdict.path == "/weight_kg").evidence
    assert "21.4 tonnes" in excerpt.text == SHIPMENT[excerpt.start : excerpt.end]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("bl_number", "MRSK-771240"),
        ("shipper", "Brightwellian Joinery"),
        ("phone", "+441314960728"),
        ("loaded", "2025-03-02"),
        ("weight_kg", 2140),
        ("weight_kg", 42800),
        ("freight", "collect"),
        ("currency", "EUR"),
        ("subtotal", 4060),
        ("deposit_cents", 123400),
        ("insurer", "POL-55120"),
    ],
)
def test_a_wrong_value_is_caught_with_no_model(key, value):
    assert f"/{key}" in faults(check(RIGHT | {key: value}, schema=FREIGHT))


def test_a_value_from_the_row_above_is_wrong():
    items = [{"name": "Oak boards", "price": 62.5}, {"name": "Ash beams", "price": 62.5}]
    assert faults(check(RIGHT | {"items": items})) == ["/items/1/price"]


@pytest.mark.parametrize(
    ("risks", "found"),
    [({"hazardous: yes": 0.8}, ["/hazardous"]), ({"hazardous: yes": 0.8, "hazardous: no": 0.7}, [])],
)
def test_a_choice_is_flagged_only_if_the_detector_prefers_another(risks, found):
    assert faults(check(RIGHT | {"hazardous": True}, risks)) == found


def test_a_value_that_could_be_worked_out_is_weighed_against_the_stated_one():
    assert "/deposit_cents" in faults(check(RIGHT | {"deposit_cents": 10000}, "deposit: 100.00"))


def test_words_that_the_sources_lack_go_to_the_detector():
    assert faults(check(RIGHT | {"cargo": "wood"})) == []
    assert faults(check(RIGHT | {"cargo": "steel"}, "cargo: steel")) == ["/cargo"]


@pytest.mark.parametrize(
    "given",
    [
        {"context": "Start atorvastatin 40 mg."},
        {"prompt": "Extract the dose: start atorvastatin 40 mg."},
        {"messages": system("Extract from this note: start atorvastatin 40 mg.") + user("Go on.")},
    ],
)
def test_the_source_may_be_anywhere_that_the_model_read(given):
    given = {"context": None} | given
    assert check({"dose_mg": 40}, **given).ok
    assert faults(check({"dose_mg": 400}, **given)) == ["/dose_mg"]


def test_an_example_in_the_schema_is_no_source():
    schema = {"properties": {"tax_id": {"description": "Such as GB-123456"}}}
    assert faults(check({"tax_id": "GB-123456"}, schema=schema)) == ["/tax_id"]


@pytest.mark.parametrize(
    ("key", "value"), [("cargo", "ZEBRA-4471"), ("order", "zx9"), ("lot", "B-77"), ("host", "db-prod-3")]
)
def test_an_identifier_is_a_claim_whatever_its_key(key, value):
    assert faults(check({key: value, "courier": None}, context="db-prod-2 failed 3 times.")) == [f"/{key}"]


def test_a_day_and_a_time_in_words_and_the_models_own_ids_pass():
    value = {"id": "e1", "start": "2025-06-12T14:00:00", "length": "PT1H"}
    note = "Sent: 9 June 2025. Let's meet on Thursday at 2pm, for an hour."
    assert faults(check(value, context=note)) == []
    assert faults(check(value | {"start": "2025-06-12T16:00:00"}, context=note)) == ["/start"]


def test_a_day_counts_from_the_date_of_its_document():
    note = "Minutes, Tuesday 10 March 2026. Ben sends it by Friday. Carla reports by month end."
    assert faults(check({"ben_due": "2026-03-13", "carla_due": "2026-03-31"}, context=note)) == []
    assert faults(check({"ben_due": "2026-03-17"}, context=note)) == ["/ben_due"]


@pytest.mark.parametrize("place", ["context", "prompt"])
def test_an_identifier_may_be_dictated(place):
    given = {"context": None, place: "My policy is P X four four one nine."}
    assert check({"policy_id": "PX4419"}, **given).ok
    assert not check({"policy_id": "PX4491"}, **given).ok


def test_a_reason_in_an_extraction_is_checked_though_a_choice_stands_beside_it():
    value = RIGHT | {"reason": "The timber was sent back because it was rotten."}
    assert faults(check(value, "rotten")) == ["/reason"]


def test_a_fact_with_no_sources_is_unchecked():
    (verdict,) = check({"price": 129}, context=None).sentences
    assert (verdict.status, verdict.cause) == ("unchecked", "no_evidence")


def test_a_citation_must_exist():
    assert faults(check({"answer": "It is prepaid.", "sources": [1, 7]})) == ["/sources/1"]


@pytest.mark.parametrize("context", [None, "My order arrived late again and I paid $30 for express."])
@pytest.mark.parametrize(
    "decision",
    [
        {"route": "billing", "priority": 2},
        {"area": "Endpoint Devices", "eta_hours": 24, "total": 15},
        {"query": "late orders", "filters": {"year": 2025}},
        {"department": "Customer Relations", "escalate": True, "sla_hours": 4},
        {"tier": "medium", "model": "gpt-4o-2024-08-06", "temperature": 0.2, "max_tokens": 800},
        {"rewritten_query": "Corolla 2023 fuel economy", "top_k": 5, "limit": 50},
        {"severity": "sev1", "language": "English", "tags": ["login", "french"]},
        {"next": "Researcher", "instructions": "Find three recent papers on batteries."},
        {"binary_score": "no", "explanation": "It is about methanol, and not about ethanol."},
    ],
)
def test_a_decision_is_no_claim(decision, context):
    report = check(decision, lambda *_: 1.0, context=context, prompt="Classify the message.")
    assert {verdict.status for verdict in report.sentences} == {"no_claim"}


def test_the_grounds_for_a_decision_may_hold_no_invented_amount():
    assert faults(check({"risk": "high", "reason": "The deposit of £9,999 is too large."})) == ["/reason"]


@pytest.mark.model
def test_the_real_checker_reads_a_prose_field_sentence_by_sentence():
    right, invented = "The shipper is Oakhaven Timber Ltd.", "Martin Hale paid $7,300,000 for it in 1871."
    report = Guard().check_data({"summary": f"{right} {invented}"}, context=SHIPMENT)
    assert report.text == f'{{"summary": "{right}"}}'


def test_a_name_that_stands_in_for_null_is_flagged():
    schema = {"additionalProperties": {"type": ["string", "null"]}}
    value = {"bl_number": "MRSK-771204", "shipper": "Oakhaven Timber Ltd", "country": "Scotland"}
    assert faults(check(value | {"governing_law": "Delaware"}, schema=schema)) == ["/governing_law"]
