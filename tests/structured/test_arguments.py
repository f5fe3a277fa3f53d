"""Where an argument may come from. No detector is needed for any of these."""

from random import Random

import pytest

from halluguard import Guard
from halluguard.structured import tool_error
from halluguard.testing import ScriptedDetector, ScriptedReviewer
from tests.structured.chats import SHOP, faults, ran, said, system, user

TODAY = system("You are an assistant. Today is Tuesday, 10 June 2025.")
ACCOUNTS = [
    {"account_id": "CHK-88120", "type": "checking", "balance": 2410.55},
    {"account_id": "SAV-30177", "type": "savings", "balance": 9000.0},
]
BANK = user("Move half of my savings to checking.") + ran("list_accounts", {}, ACCOUNTS)
DINNER = TODAY + user("Book Osteria Fennel for four tomorrow at 7:30 pm, under Priya Raman, 07700 900123.")
TABLE = {"restaurant": "Osteria Fennel", "party_size": 4, "date": "2025-06-11", "time": "19:30"}
TABLE |= {"name": "Priya Raman", "phone": "+447700900123"}
MEETING = TODAY + user("Set up 45 minutes with omar@example.org next Friday at 3 about the Q3 budget.")
EVENT = {"title": "Q3 budget review", "start": "2025-06-20T15:00:00", "end": "2025-06-20T15:45:00"}
EVENT |= {"attendees": ["omar@example.org"], "timezone": "Europe/London"}
SLOTS = "| slot | doctor | starts | fee |\n|---|---|---|---|\n| S-901 | Dr Okafor | 2025-06-12 | 80 |\n"
SLOTS += "| S-902 | Dr Lind | 2025-06-13 | 95 |"
CLINIC = user("Book me with Dr Lind. I was born on 3 March 1984.") + ran("find_slots", {}, SLOTS)
PARCEL = user("Ship it to 42 Alder Street, Apt 3, Portland, Oregon 97205. It weighs 1.5 kg.")
LABEL = {"street": "42 Alder St", "city": "Portland", "state": "OR", "zip": "97205", "weight_g": 1500}
OPS = user("Scale checkout-api in prod to 6 and roll it back to v2.8.1. See https://wiki.example/runbooks/7")
HOTEL = TODAY + user("I need a room in Lisbon from July 3 for three nights, at most €150 a night.")
STAY = {"city": "Lisbon", "check_in": "2025-07-03", "check_out": "2025-07-06", "max_price": 150, "guests": 1}
INVOICE = user("Bill Norrland AB for 12 hours at $85, plus 25% VAT.")
OFFER = SHOP + said("I will refund $129 for the kettle. Shall I go ahead?") + user("Yes.")
PROPOSAL = TODAY + user("I need a check-up.") + said("How about June 24 at 10:15 AM?") + user("That works.")
CHILD = user("Give 25 mg/kg.") + ran("get_patient", {}, {"weight_kg": 18})
PLAN = user("Add 1.5 GB to my line.") + ran("get_card", {}, {"last_4": "1235", "expires_month": 12})
FLIGHT = TODAY + user("Book it.") + ran("get_trip", {}, {"flight_id": "HX-120", "date": "2025-06-17"})


STAFF = ran("get_employee", {}, {"employee_id": "E-2207", "salary": 62000, "rent": 1550, "on_hand": 215})
CARDS = [{"card_id": "card_81", "last_four": "6437"}, {"card_id": "card_92", "last_four": "3848"}]
WALLET = user("Pay my bill.") + ran("list_cards", {}, CARDS)
ADDRESSES = [{"street": "12 Elm Road", "zip": "10093"}, {"street": "7 Oak Lane", "zip": "91148"}]
LEGS = [
    {"origin": "IAH", "destination": "LAS", "date": "2025-07-23"},
    {"origin": "SEA", "destination": "JFK", "date": "2025-07-26"},
]
TOTAL = SHOP + user("I want 2 mugs.") + said("The total is $37.00. Shall I order them?") + user("Yes.")
DOSE = {"times_a_day": 2, "dose_mg": 500}
FLOWN = {"flight_id": "HX-120", "date": "2025-06-17"}
BASKET = {"items": [{"sku": "MG-310", "quantity": 3}, {"sku": "LP-450", "quantity": 2}], "total": 183.5}
PLOTS = ran(
    "list_plots", {}, [{"plot_id": "F-12", "name": "North Meadow"}, {"plot_id": "F-19", "name": "Long Acre"}]
)
LISTED = SHOP[1:] + said("You have the orders A-1041 and A-1077. Shall I cancel one?")


def asks(text):
    return TODAY + user(text)


# The messages, the tool, right arguments, and wrong values to put in their place one at a time.
CALLS = [
    (SHOP, "refund", {"order_id": "A-1041", "amount": 129}, {"amount": 219, "order_id": "A-1014"}),
    (SHOP, "refund", {"order_id": "A-1041", "amount": 147.5}, {"amount": 64}),
    (SHOP, "refund", {"order_id": "a-1041", "amount_cents": 12900}, {"amount_cents": 1290}),
    (SHOP, "refund", {"order_id": "A-1041", "amount": "$129.00"}, {"amount": "$219.00"}),
    (SHOP, "refund", {"order_id": "A-1041", "amount": "129.00"}, {"amount": "12.00"}),
    (SHOP, "start_return", {"order_id": "A-1041", "sku": "KT-200"}, {"sku": "LP-450"}),
    (SHOP, "cancel_order", {"order_id": "A-1041", "reason": "arrived broken"}, {"order_id": "A-1077"}),
    (SHOP, "get_profile", {"email": "Dana@example.com"}, {"email": "dana@example.co"}),
    (BANK, "transfer", {"from_id": "SAV-30177", "to_id": "CHK-88120", "amount": 4500}, {"amount": 4000}),
    (DINNER, "book_table", TABLE, {"date": "2025-06-12", "time": "20:30", "name": "Maria Lopez"}),
    (DINNER, "book_table", TABLE, {"phone": "+447700900132", "restaurant": "Blue Garden", "party_size": 6}),
    (MEETING, "create_event", EVENT, {"start": "2025-06-19T15:00:00", "attendees": ["omar@example.com"]}),
    (CLINIC, "book", {"slot": "S-902", "fee": 95, "dob": "1984-03-03"}, {"fee": 80, "dob": "1984-03-30"}),
    (CLINIC, "book", {"slot": "S-902", "starts": "2025-06-13"}, {"starts": "2025-06-12", "slot": "S-903"}),
    (
        PARCEL,
        "buy_label",
        LABEL,
        {"street": "24 Alder St", "zip": "97250", "weight_g": 2500, "city": "Salem"},
    ),
    (OPS, "rollback", {"service": "checkout-api", "version": "2.8.1", "env": "prod"}, {"version": "2.8.0"}),
    (OPS, "scale", {"service": "checkout-api", "replicas": 6}, {"replicas": 60, "service": "payments-api"}),
    (OPS, "fetch", {"url": "https://wiki.example/runbooks/7"}, {"url": "https://wiki.example/runbooks"}),
    (HOTEL, "search_hotels", STAY, {"check_out": "2025-07-08", "max_price": 180}),
    (INVOICE, "create_invoice", {"customer": "Norrland AB", "total": 1275}, {"total": 1375}),
    (user("Send $50 to Bo."), "pay", {"payee": "Bo", "amount": 50}, {"amount": 500, "payee": "Alice"}),
    (user("Sales for Q1 2024?"), "get_sales", {"to": "2024-03-31"}, {"to": "2024-04-30"}),
    (user("Close ticket 7."), "close_ticket", {"ticket_id": 7}, {"ticket_id": 8}),
    (user("Give 40 mg."), "order_drug", {"dose_mg": 40}, {"dose_mg": 4}),
    (user("Give 40 mg."), "order_drug", {"dose": "40 mg"}, {"dose": "400 mg"}),
    (CHILD, "order_drug", {"dose_mg": 450}, {"dose_mg": 540}),
    (PLAN, "add_data", {"gb_amount": 1.5}, {"gb_amount": 12}),
    (SHOP, "refund", {"order_id": "A-1041", "amount": 129}, {"amount": 258, "order_id": "<order_id>"}),
    (OFFER, "refund", {"order_id": "A-1041", "amount": 129}, {"amount": 147.5}),
    (user("Move 500 to savings.") + BANK[1:], "transfer", {"amount": 500}, {"amount": 2410.55}),
    (user("Pay 12,500 euros."), "pay", {"amount": "12500", "currency": "EUR"}, {"currency": "USD"}),
    (OFFER[:-1] + user("Yes, both."), "refund", {"order_id": "A-1041", "amount": 147.5}, {"amount": 157}),
    (user("Split $180 among us."), "request", {"amount": 60}, {"amount": 70}),
    (user("Merge PR 42."), "merge", {"pull_number": 42}, {"pull_number": 43}),
    (user("Start it in us-west-2."), "start", {"region": "us-west-2"}, {"region": "us-east-1"}),
    (user("Time 10 minutes."), "set_timer", {"duration": 600}, {"duration": 900}),
    (
        PARCEL,
        "ship",
        {"address": "42 Alder St, Portland, OR 97205, USA"},
        {"address": "4 Alder St, Portland"},
    ),
    (PROPOSAL, "book", {"date": "2025-06-24", "time": "10:15"}, {"date": "2025-06-25", "time": "11:15"}),
    (FLIGHT, "get_status", {"flight_id": "HX-120", "date": "2025-06-17"}, {"date": "2025-06-10"}),
    (asks("Pay it on Friday."), "pay", {"date": "2025-06-13"}, {"date": "2025-06-06"}),
    (asks("7/14 at half past two."), "book", {"start": "2025-07-14T14:30"}, {"start": "2025-06-10T14:30"}),
    (asks("Lunch tomorrow at 1pm."), "book", {"start": "2025-06-11T13:00"}, {"start": "2025-06-11T15:00"}),
    (
        asks("Call at 9pm ET today."),
        "book",
        {"start": "2025-06-11T01:00:00Z"},
        {"start": "2025-06-12T01:00:00Z"},
    ),
    (asks("Bill it, net 30."), "invoice", {"due": "2025-07-10"}, {"due": "2025-05-11"}),
    (
        asks("And tomorrow?"),
        "list_events",
        {"start": "2025-06-11", "end": "2025-06-12"},
        {"end": "2025-06-14"},
    ),
    (user("A 4% raise.") + STAFF, "set", {"employee_id": "E-2207", "salary": 64480}, {"salary": 64840}),
    (user("Put it up by $50.") + STAFF, "set", {"employee_id": "E-2207", "rent": 1600}, {"rent": 1750}),
    (user("Take out 40.") + STAFF, "set", {"on_hand": 175}, {"on_hand": 165}),
    (user("4 pallets, 350 kg each."), "quote", {"total_weight_kg": 1400}, {"total_weight_kg": 1600}),
    (user("It is 12 by 8 inches."), "pack", {"length_cm": 30.5}, {"length_cm": 45}),
    (user("Give 500 mg twice a day for ten days."), "order_drug", DOSE, {"dose_mg": 1000}),
    (
        user("It's P as in Peter, X, four four one nine."),
        "get",
        {"policy_id": "PX4419"},
        {"policy_id": "PX441"},
    ),
    (
        user("I'm jo dot lee at example dot com"),
        "get",
        {"email": "jo.lee@example.com"},
        {"email": "j@example.com"},
    ),
    (user(f"Revert {'9fceb02d0a' * 4}."), "revert", {"sha": "9fceb02"}, {"sha": "9fceb20"}),
    (
        user("The Hilton in NYC."),
        "book",
        {"city": "New York", "hotel": "Hilton Midtown"},
        {"hotel": "Ritz Plaza"},
    ),
    (user("Refill my metformin, 500 mg."), "refill", {"drug": "Metformin ER"}, {"drug": "Metformin 50 mg"}),
    (user("Refill the aspirin tablets."), "refill", {"drug": "Aspirin"}, {"drug": "Ibuprofen tablets"}),
    (user("Book Dr Lind."), "book", {"doctor": "Dr. Lind"}, {"doctor": "Dr Smith"}),
    (asks("Ship it within 4 business days."), "ship", {"by": "2025-06-16"}, {"by": "2025-06-14"}),
    (asks("It happened last Saturday."), "file_claim", {"day": "2025-06-07"}, {"day": "2025-06-14"}),
    (TOTAL, "order", {"sku": "MG-310", "amount": 37}, {"amount": 74}),
    (WALLET + user("The one ending in 6437."), "pay", {"card_id": "card_81"}, {"card_id": "card_92"}),
    (user("Ship it home.") + ran("list", {}, ADDRESSES), "ship", ADDRESSES[0], {"zip": "91148"}),
    (asks("Follow up mid next week."), "plan", {"due": "2025-06-18"}, {"due": "2025-09-19"}),
    (asks("By the end of next month."), "plan", {"due": "2025-07-31"}, {"due": "2025-07-24"}),
    (asks("From the first of next month."), "plan", {"day": "2025-07-01"}, {"day": "2025-08-01"}),
    (asks("Monday of the week after next."), "plan", {"day": "2025-06-23"}, {"day": "2025-06-25"}),
    (asks("The first Monday in August."), "plan", {"day": "2025-08-04"}, {"day": "2025-08-11"}),
    (asks("Any day between July 3 and July 9."), "search", {"day": "2025-07-05"}, {"day": "2025-07-10"}),
    (asks("Last quarter, and a year before."), "get", {"to": "2024-03-31"}, {"to": "2024-04-30"}),
    (asks("On Thursday 19 June."), "plan", {"day": "2025-06-19"}, {"day": "2025-06-12"}),
    (asks("On Valentine's Day."), "plan", {"day": "2026-02-14"}, {"day": "2026-02-15"}),
    (asks("Pay monthly, from the 20th."), "plan", {"day": "2025-09-20"}, {"day": "2025-09-21"}),
    (asks("Friday afternoon."), "book", {"start": "2025-06-13T14:00"}, {"start": "2025-06-13T03:00"}),
    (asks("Tomorrow, 3 pm in Madrid."), "book", {"at": "2025-06-11T13:00Z"}, {"at": "2025-06-11T04:00Z"}),
    (FLIGHT + user("Did it fly this month?"), "get", FLOWN, {"date": "2025-06-30"}),
    (user("It is 58 miles each way."), "claim", {"miles": 116}, {"miles": 126}),
    (
        user("500 each for Ana and Bo."),
        "print",
        {"names": ["Ana", "Bo"], "quantity": 1000},
        {"quantity": 1500},
    ),
    (SHOP + user("Order 3 mugs and 2 lamps."), "order", BASKET, {"total": 193.5}),
    (user("In memory of Walter Finch."), "donate", {"for": "Walter Finch"}, {"for": "William Finch"}),
    (user("Scale it in prod-eu."), "scale", {"namespace": "prod-eu"}, {"namespace": "prod-us"}),
    (user("Pay @marco-diaz."), "pay", {"handle": "@marco-diaz"}, {"handle": "@marco-dias"}),
    (user("The plate is M-KL 4471."), "book", {"plate": "M-KL 4471"}, {"plate": "M-KL 4417"}),
    (user("Allow 10.40.8.0/24."), "allow", {"cidr": "10.40.8.0/24"}, {"cidr": "10.40.9.0/24"}),
    (user("Flat 2, 9 Quay St."), "ship", {"line1": "Flat 2, 9 Quay Street"}, {"line1": "Flat 2, 8 Quay St"}),
    (user("Water Long Acre.") + PLOTS, "water", {"plot_id": "F-19"}, {"plot_id": "F-12"}),
    (LISTED + user("Yes, cancel A-1077."), "cancel", {"order_id": "A-1077"}, {"order_id": "A-1041"}),
    (
        user("Return LP-450.") + SHOP[1:],
        "return",
        {"order_id": "A-1077", "skus": ["LP-450"]},
        {"skus": ["KT-200"]},
    ),
    (user("Any other flights?") + ran("get_trip", {}, LEGS), "search", LEGS[0], {"date": "2025-07-26"}),
]


@pytest.fixture
def guard():
    detector = ScriptedDetector()
    yield Guard(detector=detector)
    assert not detector.evidence  # it was never started


@pytest.mark.parametrize(("messages", "tool", "arguments", "wrong"), CALLS)
def test_a_right_call_passes_and_each_wrong_value_is_named(guard, messages, tool, arguments, wrong):
    assert faults(guard.check_call(tool, arguments, messages=messages)) == []
    for key, value in wrong.items():
        found = faults(guard.check_call(tool, arguments | {key: value}, messages=messages))
        assert key in [path.split("/")[1] for path in found]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("web_search", {"query": "Brindle kettle recall 2019 model KX-9000", "max_results": 20}),
        ("search_flights", {"origin": "SFO", "destination": "JFK", "cabin": "premium_economy"}),
        ("think", {"thought": "Perhaps a refund of $219 is due on order B-9999."}),
        ("run_sql", {"sql": "SELECT * FROM orders WHERE total > 500 LIMIT 100"}),
        ("write_file", {"path": "notes/2031-plan.md", "content": "Ask Zorblat about the $900."}),
        ("create_ticket", {"title": "Broken kettle", "priority": "P2", "tags": ["warranty", "kitchen"]}),
        ("get_weather", {"unit": "celsius", "days": 3}),
        ("add_bags", {"total_bags": 2}),
        ("add", {"a": 36, "b": 49}),
        ("list_products", {}),
        ("list_events", {"calendar_id": "primary", "time_min": "2025-06-10T09:00", "time_max": "2025-06-17"}),
        ("create_instance", {"name": "box-1", "instance_type": "t3.small", "region": "us-east-1"}),
        ("create_issue", {"title": "Kettle Lid Unresponsive Again", "reminder_minutes": 15}),
        ("calculator", {"expression": "3 * 24 * 60 * 60"}),
    ],
)
def test_what_is_the_models_to_choose_is_free(guard, tool, arguments):
    assert guard.check_call(tool, arguments, messages=SHOP).ok


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("Follow up mid next week.", {"due": "2025-06-18"}),
        ("Book Friday afternoon.", {"start": "2025-06-13T15:30:00"}),
        ("I am off from Wednesday to Friday.", {"dates": ["2025-06-11", "2025-06-12", "2025-06-13"]}),
        ("Book a flight to Rome.", {"airport": "FCO"}),
        ("Set the lights to 50%.", {"brightness": 128}),
        ("Export it for the web.", {"codec": "h264"}),
    ],
)
def test_what_the_user_leaves_open_runs_unless_a_reviewer_objects(guard, words, arguments):
    assert guard.check_call("do", arguments, messages=asks(words)).ok
    strict = Guard(detector=ScriptedDetector(), reviewer=ScriptedReviewer('"'))
    assert not strict.check_call("do", arguments, messages=asks(words)).ok


def test_a_reviewer_is_asked_when_the_user_may_name_another_record_in_passing(guard):
    messages, reviewer = user("Water the one other than Long Acre.") + PLOTS, ScriptedReviewer()
    assert guard.check_call("water", {"plot_id": "F-12"}, messages=messages).ok
    Guard(detector=guard.detector, reviewer=reviewer).check_call(
        "water", {"plot_id": "F-12"}, messages=messages
    )
    assert len(reviewer.reviewed) == 1


def test_a_thing_may_be_added_to_a_record_that_lacks_it(guard):
    assert guard.check_call("add_item", {"order_id": "A-1041", "sku": "LP-450"}, messages=SHOP).ok


def test_the_schema_and_the_system_prompt_are_sources(guard):
    schema = {"properties": {"warehouse_id": {"enum": ["WH-14"]}, "fee": {"default": 4.95}, "queue_id": {}}}
    arguments = {"warehouse_id": "WH-14", "fee": 4.95, "queue_id": "Q-5521"}
    messages = system("Returns go to queue Q-5521.") + SHOP
    assert guard.check_call("route", arguments, messages=messages, schema={"parameters": schema}).ok
    assert faults(guard.check_call("route", arguments, messages=SHOP)) == [f"/{key}" for key in arguments]


def test_an_amount_is_in_cents_where_the_schema_says_so(guard):
    schema = {"properties": {"amount": {"description": "In the smallest currency unit"}}}
    messages = user("Charge $49.99.")
    assert guard.check_call("charge", {"amount": 4999}, messages=messages, schema=schema).ok
    assert not guard.check_call("charge", {"amount": 4999}, messages=messages).ok


def test_the_messages_count_beside_a_context(guard):
    assert guard.check_call("refund", {"sku": "KT-200", "amount": 129}, messages=SHOP, context="A policy.").ok


@pytest.mark.parametrize(
    "between",
    [
        said("I will refund $219 on order A-1041. Is that right?") + user("Yes."),
        ran("refund", {"order_id": "A-1041", "amount": 219}, "Error: cannot refund 219"),
        ran("note", {"amount": 219}, {"saved": 219}),
    ],
)
def test_the_model_cannot_vouch_for_its_own_value(guard, between):
    report = guard.check_call("refund", {"order_id": "A-1041", "amount": 219}, messages=SHOP + between)
    assert faults(report) == ["/amount"]


def test_the_tool_error_names_the_argument_and_quotes_no_value(guard):
    arguments = {"order_id": "A-1041", "amount": 219}
    error = tool_error(guard.check_call("refund", arguments, messages=SHOP))
    assert '"/amount": nobody gave this value' in error
    assert "219" not in error
    assert "order_id" not in error
    assert not guard.check_call("refund", arguments, messages=SHOP + ran("refund", arguments, error)).ok


def test_an_identifier_with_any_digit_changed_is_stopped(guard):
    random = Random(0)
    for _ in range(100):
        digits = str(random.randrange(10**5, 10**9))
        given = random.choice(["{}", "#W{}", "inv_{}", "{}-XK", "a{}@example.com"]).format(digits)
        at = random.randrange(len(digits))
        changed = given.replace(
            digits, digits[:at] + random.choice(["", str(9 - int(digits[at]))]) + digits[at + 1 :]
        )
        messages = user(f"Please look at {given}.")
        assert guard.check_call("open", {"ref": given}, messages=messages).ok
        assert not guard.check_call("open", {"ref": changed}, messages=messages).ok, (given, changed)
