"""OpenAI's own Python and JavaScript clients, guarded, against llama.cpp. Nothing rests on what it writes."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import openai
import pytest

from halluguard import Guard
from halluguard.openai import guarded
from halluguard.server import serve
from halluguard.testing import ScriptedDetector

pytestmark = pytest.mark.model

TOOLS = Path(__file__).parents[2] / ".venv" / "tools"
MESSAGES = [
    {"role": "system", "content": "Returns take 30 days. Delivery is free."},
    {"role": "user", "content": "What are the terms?"},
]
GUARD = Guard(detector=ScriptedDetector(lambda *_: 1.0))  # flags every claim
policies = pytest.mark.parametrize("on_flag", ["report", "drop"])


@pytest.fixture(scope="module")
def proxy(llama_url):
    with serve(GUARD, port=0, upstream=llama_url) as url:
        yield f"{url}/v1"


def in_python(client, settings):
    """As client.cjs does."""
    shared = {"model": "local", "extra_body": {"halluguard": settings}}
    chat = {"messages": MESSAGES, "max_tokens": 24, **shared}
    request = {"input": MESSAGES, "max_output_tokens": 24, **shared}
    completion = client.chat.completions.create(**chat)
    assert completion.usage.completion_tokens
    yield completion.choices[0].message.content, completion.halluguard
    chunks = list(client.chat.completions.create(**chat, stream=True))
    yield "".join(c.delta.content or "" for each in chunks for c in each.choices), chunks[-1].halluguard
    response = client.responses.create(**request)
    yield response.output_text, response.halluguard
    events = list(client.responses.create(**request, stream=True))
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert events[-1].response.output_text == text
    yield text, events[-1].response.halluguard


def assert_guarded(found, on_flag):
    assert len(found) == 4
    for text, report in found:
        assert text == report["text"]
        assert report["error"] is None
        flagged = [verdict for verdict in report["sentences"] if verdict["status"] == "flagged"]
        assert all(verdict["action"] == ("keep" if on_flag == "report" else "drop") for verdict in flagged)
        assert on_flag == "drop" or text == report["answer"]
    assert any(report["sentences"] for _, report in found)


@policies
def test_the_python_client_through_the_proxy(proxy, on_flag):
    with openai.OpenAI(base_url=proxy, api_key="none", max_retries=0) as client:
        assert_guarded(list(in_python(client, {"on_flag": on_flag})), on_flag)
        assert client.models.list().data[0].owned_by == "llamacpp"


@policies
def test_the_javascript_client_through_the_proxy(proxy, on_flag):
    modules = TOOLS / "node-client" / "node_modules"
    node = shutil.which("node", path=TOOLS / "node" / "bin") or shutil.which("node")
    if not (node and modules.exists()):
        pytest.skip("Node or OpenAI's client is missing. Run scripts/get-node.")
    request = json.dumps({"messages": MESSAGES, "halluguard": {"on_flag": on_flag}})
    command = [node, Path(__file__).with_name("client.cjs"), proxy, request]
    done = subprocess.run(
        command, env=os.environ | {"NODE_PATH": str(modules)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert_guarded(json.loads(done.stdout), on_flag)


def test_the_wrapper_with_the_default_detector(llama_url):
    with guarded(openai.OpenAI(base_url=llama_url, api_key="none"), Guard(reviewer=False)) as client:
        assert_guarded(list(in_python(client, {})), "drop")
