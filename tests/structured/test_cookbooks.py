"""The cookbooks `tool_calls` and `structured_output`, with the real checker and a scripted server."""

import json
import runpy
from pathlib import Path

import pytest
from openai import OpenAI

from tests.providers import ChatCompletions, Says

pytestmark = pytest.mark.model

COOKBOOKS = Path(__file__).parents[2] / "cookbooks"


def run(name, given, *script):
    cookbook = runpy.run_path(str(COOKBOOKS / f"{name}.py"))
    with ChatCompletions(*script) as server:
        cookbook["main"](cookbook[given], OpenAI(base_url=f"{server.url}/v1", api_key="none"), "mock")
    assert server.refused == []


def test_the_invented_refund_is_stopped_and_the_right_one_runs(capsys):
    refunds = [Says(call=("refund", {"order_id": "A-1041", "amount": amount})) for amount in (219, 129)]
    run(
        "tool_calls",
        "REQUEST",
        Says(call=("get_order", {"order_id": "A-1041"})),
        *refunds,
        Says("Thank you!"),
    )
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["Ran:", "Stopped:", "Ran:", "Answer:"]
    assert "219" in lines[1]


def test_the_total_is_asked_for_again_and_the_invented_order_becomes_null(capsys):
    invoice = {"number": "FL-2291", "issued": "2025-03-04", "purchase_order": "PO-40716"}
    attempts = [Says(json.dumps(invoice | {"total_pence": total})) for total in (97650, 96750)]
    run("structured_output", "DOCUMENT", *attempts)
    output = capsys.readouterr().out
    assert output.count("[flagged] /total_pence") == 1
    assert output.endswith("total_pence=96750, purchase_order=None)\n")
