"""OpenAI's own Python and JavaScript clients, guarded, against llama.cpp."""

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
from tests.servers import DICTATED, FIRST, ROOM

pytestmark = pytest.mark.model

TOOLS = Path(__file__).parents[2] / ".venv" / "tools"
MESSAGES = [
    {"role": "system", "content": FIRST},
    {"role": "user", "content": "What is tea like?"},
]
GUARD = Guard(detector=ScriptedDetector("Jam"))
policies = pytest.mark.parametrize("on_flag", ["report", "drop"])


@pytest.fixture(scope="module")
def proxy(llama_url):
    with serve(GUARD, port=0, upstream=llama_url) as url:
        yield f"{url}/v1"


def in_python(client, settings):
    """As client.cjs does."""
    shared = {"model": "local", "extra_body": {"halluguard": settings}}
    chat = {"messages": MESSAGES, "max_tokens": ROOM, **shared}
    request = {"input": MESSAGES, "max_output_tokens": ROOM, **shared}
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
    shown = DICTATED if on_flag == "report" else FIRST
    assert [(text, report["text"], report["error"]) for text, report in found] == [(shown, shown, None)] * 4
    for _, report in found:
        assert [verdict["status"] for verdict in report["sentences"]] == ["supported", "flagged"]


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
    request = json.dumps({"messages": MESSAGES, "room": ROOM, "halluguard": {"on_flag": on_flag}})
    command = [node, Path(__file__).with_name("client.cjs"), proxy, request]
    done = subprocess.run(
        command, env=os.environ | {"NODE_PATH": str(modules)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert_guarded(json.loads(done.stdout), on_flag)


def test_the_wrapper_with_the_default_detector(llama_url):
    with guarded(openai.OpenAI(base_url=llama_url, api_key="none"), Guard(reviewer=False)) as client:
        assert_guarded(list(in_python(client, {})), "drop")
