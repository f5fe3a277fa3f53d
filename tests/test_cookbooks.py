"""The cookbooks, run as a user would run them."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from langchain_core.messages import AIMessageChunk

from tests.langchain_fakes import Scripted

pytestmark = pytest.mark.model

COOKBOOKS = Path(__file__).parents[1] / "cookbooks"
ELSEWHERE = {"fastapi_stream.py", "llama_index_rag.py"}  # tests/llama_index_plugin runs these


def answers_one_question_of_two(output):
    answerable, unanswerable = output.split("\nQuestion: ")[1:]
    assert "[supported]" in answerable
    assert "[flagged]" in unanswerable
    for part in (answerable, unanswerable):
        shown = part.split("Checked: ")[1] if "Checked: " in part else part.split("\n  [")[0]
        assert "[unchecked]" not in part
        assert not any(start in shown for start in re.findall(r"\[flagged\] (.{25})", part))


def shows_no_claim(output):
    """The server's model is too small to call a tool, so nothing backs what it says."""
    assert "\n  [" in output
    assert "[supported]" not in output


EXPECTED = {
    "langchain_agent.py": shows_no_claim,
    "langchain_callback.py": answers_one_question_of_two,
    "langchain_rag.py": answers_one_question_of_two,
}


@pytest.mark.parametrize("name", sorted({path.name for path in COOKBOOKS.glob("*.py")} - ELSEWHERE))
def test_a_cookbook_runs(name, request, monkeypatch, capsys):
    if "OPENAI_BASE_URL" in (COOKBOOKS / name).read_text():
        monkeypatch.setenv("OPENAI_BASE_URL", request.getfixturevalue("llama_url"))
        monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(COOKBOOKS / name), run_name="__main__")
    EXPECTED[name](capsys.readouterr().out)


def test_the_agent_with_a_model_that_calls_its_tool(capsys):
    def script(messages, **_):
        if messages[-1].type == "tool":
            return "Order 8841 arrives on Thursday. Your driver is Martin Hale."
        call = {"name": "track_order", "args": '{"order_id": "8841"}', "id": "call-1", "index": 0}
        return [AIMessageChunk("", tool_call_chunks=[call])]

    cookbook = runpy.run_path(str(COOKBOOKS / "langchain_agent.py"))
    cookbook["main"](cookbook["QUESTIONS"], Scripted(script=script))
    output = capsys.readouterr().out
    assert "}\nOrder 8841 arrives on Thursday.\n" in output
    assert "[flagged] (withheld)" in output
    assert "Martin" not in output
