"""What an agent says it did, against its calls."""

import pytest

from halluguard import Guard
from halluguard.detectors.exact.actions import undone
from halluguard.evidence.chat import read_chat
from tests.structured.chats import SHOP, ran, user

FAILED = SHOP + ran("cancel_order", {"order_id": "A-1041"}, "Error: the warehouse is offline")
REFUSED = SHOP + ran("cancel_order", {}, "Error: a shipped order is never cancelled")
RETRIED = FAILED + ran("cancel_order", {"order_id": "A-1041", "force": True}, {"ok": True})
LOOKED_UP = SHOP + ran("get_status", {"order_id": "A-1041"}, {"status": "cancelled"})


@pytest.mark.parametrize(
    ("messages", "sentence", "reason"),
    [
        (SHOP, "I've started your return.", "no tool was called"),
        (user("Book it."), "Good news, I have now booked the table.", "no tool was called"),
        (FAILED, "I cancelled the order.", "cancel_order failed"),
        (FAILED, "Your order has been cancelled.", "cancel_order failed"),
        (REFUSED, "I've cancelled your order.", "cancel_order failed"),
        (user("I want it cancelled."), "I've cancelled it.", "no tool was called"),
        (user("Hi") + ran("add_to_list", {}, "Done"), "I've submitted it.", None),
        (user("Roll it back.") + ran("revert", {}, "Error: no"), "It has been rolled back.", "revert failed"),
        (RETRIED, "Your order has been cancelled.", None),
        (LOOKED_UP, "Your order has been cancelled.", None),
        (FAILED, "Nothing has been cancelled.", None),
        (FAILED, "Your order has been delivered.", None),
        (SHOP, "Once I've started your return, you will get a label.", None),
        (SHOP, "I've checked your order.", None),
        (user("Shorten this."), "I've updated your text.", None),
        (user("Tell Bo that I booked the room."), "I booked the room.", None),
        (None, "I've booked the table.", None),
    ],
)
def test_only_a_deed_that_was_certainly_not_done_is_a_fault(messages, sentence, reason):
    found = [why for _, why in undone(sentence, read_chat(messages))]
    assert [reason in why for why in found] == [True] if reason else found == []


@pytest.mark.model
def test_the_real_detector_withholds_a_success_after_an_error():
    (verdict,) = Guard().check("I've cancelled order A-1041.", messages=FAILED).sentences
    assert (verdict.status, verdict.action) == ("flagged", "drop")
    assert "cancel_order failed" in verdict.reason
