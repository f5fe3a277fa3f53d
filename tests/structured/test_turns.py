"""What a report says of values that no rule could check, and calls that are judged together."""

import pytest

from halluguard import Guard
from halluguard.testing import ScriptedDetector, ScriptedReviewer
from tests.structured.chats import SHOP, faults, ran, system, user

TODAY = system("Today is Tuesday, 10 March 2026.")
ACCOUNTS = ran("get_accounts", {}, [{"id": "chk-4471", "balance": 2310.55}, {"id": "cc-1187", "due": 35}])
DRUGS = ran("get_drugs", {}, [{"rx": "RX5521", "dose": "10 mg"}, {"rx": "RX5530", "dose": "500 mg"}])
PODS = ran("list_deployments", {}, "checkout-api ghcr.io/acme/checkout:1.14.2")
EVENTS = ran(
    "list_events", {"day": "2026-03-12"}, [{"start": "2026-03-12T15:00:00", "note": "Dentist " * 30}]
)


class Unavailable(ScriptedReviewer):
    def stream(self, prompt):
        raise ConnectionError


def guard(reviewer=False, *script):
    return Guard(detector=ScriptedDetector(*script), reviewer=reviewer)


@pytest.mark.parametrize("arguments", [{"date": "2026-03-11"}, {"time": "20:00"}, {"party_size": 4}])
def test_an_argument_that_no_rule_can_read_runs_only_if_a_reviewer_clears_it(arguments):
    messages = TODAY + user("Réserve une table pour quatre personnes demain soir, à huit heures.")
    for reviewer in (False, Unavailable()):
        report = guard(reviewer).check_call("book", arguments, messages=messages)
        assert (report.ok, report.text) == (False, "")
        assert (report.sentences[0].status, report.sentences[0].cause) == ("unchecked", "language")
    report = guard(ScriptedReviewer()).check_call("book", arguments, messages=messages)
    assert (report.ok, report.sentences[0].reviewed) == (True, True)


def test_a_value_in_digits_is_read_in_any_language():
    text = "Die Rechnung vom 12.02.2026 beträgt 237,50 € und ist innerhalb von vierzehn Tagen zu zahlen."
    report = guard().check_data({"date": "2026-02-12", "total": 237.5, "due": "2026-02-26"}, context=text)
    assert [verdict.status for verdict in report.sentences] == ["supported", "supported", "unchecked"]
    assert guard().check_call("pay", {"amount": 237.5}, messages=user(text)).ok


def test_a_field_that_nothing_bears_out_does_not_pass():
    note = "58yo F, T2DM, HTN. BP 138/86, HR 72. Metformin 500mg BID."
    value = {"systolic": 138, "diastolic": 86, "age": 85, "smoker": True}
    report = guard(False, "smoker", "age").check_data(value, context=note)
    assert faults(report) == ["/age", "/smoker"]


def test_the_reviewer_sees_a_real_amount_that_the_user_never_saw():
    reviewer = ScriptedReviewer("2310.55")
    report = guard(reviewer).check_call(
        "pay", {"amount": 2310.55}, messages=user("Pay what is due.") + ACCOUNTS
    )
    assert faults(report) == ["/amount"]


@pytest.mark.parametrize(
    ("messages", "tool", "key", "named", "described"),
    [
        (user("Send $50 to Sam, and pay what is due.") + ACCOUNTS, "pay", "amount", 50, 35),
        (SHOP[1:] + user("Cancel A-1041 and the lamp order."), "cancel", "order_id", "A-1041", "A-1077"),
    ],
)
def test_a_call_need_not_do_what_another_of_its_turn_does(messages, tool, key, named, described):
    call = (tool, {key: described})
    assert all(r.ok for r in guard().check_calls([call, (tool, {key: named})], messages=messages))
    assert not guard().check_calls([call, ("get", {key: named})], messages=messages)[0].ok


def test_a_failed_review_is_noted_on_each_call_that_shared_it():
    calls = [("book", {"date": "2026-03-18"}), ("book", {"date": "2026-03-19"})]
    first, second = guard(Unavailable()).check_calls(calls, messages=TODAY + user("Book two mid next week."))
    assert first.notes == second.notes
    assert "ConnectionError" in second.notes[0]


def period(end):
    return {"start": {"dateTime": "2026-03-11T16:00:00"}, "end": {"dateTime": f"2026-03-11T{end}:00"}}


@pytest.mark.parametrize(
    ("messages", "right", "wrong"),
    [
        (user("Tomorrow at 4, for 25 mins."), period("16:25"), period("16:55")),
        (user("Move it to a week later.") + EVENTS, {"day": "2026-03-19"}, {"day": "2026-03-20"}),
        (user("Snooze it for 10 min."), {"duration": "10 minutes"}, {"duration": "25 minutes"}),
        (user("Deploy 1.15.0.") + PODS, {"image": "acme/checkout:1.15.0"}, {"image": "acme/checkout:1.16.0"}),
        (user("Restart checkout.") + PODS, {"name": "checkout-api"}, {"name": "checkout-svc"}),
        (user("Give it to support."), {"team": "tier-2-support"}, {"team": "T-4410"}),
        (user("Bill 40 seats at $25 a month, for a year."), {"total": 12000}, {"total": 12500}),
        (user("It is 400 west 5th avenue."), {"street": "400 W 5th Ave"}, {"street": "400 E 5th Ave"}),
        (user("I want Dr. Chen."), {"provider": "Dr. Chen"}, {"provider": "Dr. Chang"}),
        (user("She needs an A1c."), {"test": "Hemoglobin A1c"}, {"test": "Ferritin"}),
        (user("Refill it.") + DRUGS, {"rx": "RX5530", "dose": "500 mg"}, {"rx": "RX5530", "dose": "10 mg"}),
        (
            user("Leave 500 in it, and take the rest.") + ACCOUNTS,
            {"from_account": "chk-4471", "amount": 1810.55},
            {"from_account": "chk-4471", "amount": 1910.55},
        ),
    ],
)
def test_an_everyday_call_runs_and_its_twin_does_not(messages, right, wrong):
    assert faults(guard().check_call("update", right, messages=TODAY + messages)) == []
    assert not guard().check_call("update", wrong, messages=TODAY + messages).ok
