"""The LangChain cookbooks, with the real checker. No test hinges on what a real model writes."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from halluguard.testing import ScriptedReviewer
from tests.langchain_fakes import Scripted
from tests.providers import ChatCompletions, Says

pytestmark = pytest.mark.model

TESTS = Path(__file__).parent
COOKBOOKS = TESTS.parent / "cookbooks"
INVENTED = "Martin Hale paid $7,300,000 for it in 1871."


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a cookbook as a user would, with a server at this URL, and give what it printed."""

    def run(name, url=""):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("MODEL", "gpt-4.1")
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(COOKBOOKS / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_some_test_runs_each_cookbook():
    tests = "".join(file.read_text() for file in TESTS.rglob("test_*.py"))
    assert [file.name for file in COOKBOOKS.glob("*.py") if file.stem not in tests] == []


def test_the_agent_calls_its_tool_once_it_has_the_right_order(run):
    calls = [Says(call=("track_order", {"order_id": order})) for order in ("9917", "8841")]
    answer = Says("Order 8841 arrives on Thursday.", INVENTED)
    with ChatCompletions(*calls, answer, reviewer=ScriptedReviewer("Martin Hale", "9917")) as server:
        output = run("langchain_agent.py", f"{server.url}/v1")
    stopped, ran = re.findall(r"^Tool: (.*)", output, re.M)
    assert stopped.startswith("Error: this call was not run.")
    assert '"order_id": "8841"' in ran
    assert "\nOrder 8841 arrives on Thursday.\n" in output
    assert "[flagged] (withheld)" in output
    assert "Martin" not in output


def test_the_callback_shows_the_raw_text_and_then_the_checked_text(run):
    with ChatCompletions(
        Says("It is 503 metres long.", INVENTED), reviewer=ScriptedReviewer("Hale")
    ) as server:
        output = run("langchain_callback.py", f"{server.url}/v1")
    assert f"[flagged] {INVENTED}" in output
    assert output.count(f"Raw: It is 503 metres long. {INVENTED}\nChecked: It is 503 metres long.\n") == 2


def test_the_rag_chain_prints_only_what_its_pages_support(capsys):
    right = "Unused bicycles can be returned within 30 days of delivery."
    cookbook = runpy.run_path(str(COOKBOOKS / "langchain_rag.py"))
    cookbook["main"](cookbook["QUESTIONS"][:1], Scripted(script=f"{right} {INVENTED}"))
    assert f"Answer: {right}\n  [supported] {right}\n  [flagged] {INVENTED}" in capsys.readouterr().out


def test_the_rag_chain_answers_each_question_with_its_own_model_whatever_that_writes(run):
    parts = run("langchain_rag.py").split("\nQuestion: ")[1:]
    assert len(parts) == 2
    assert all("\nAnswer: " in part for part in parts)
