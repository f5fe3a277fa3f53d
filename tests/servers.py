"""A real server for tests. What a model writes differs from CPU to CPU, so a grammar dictates its words."""

import json

import pytest

from benchmarks import llama_server

FIRST, SECOND = "Tea is hot.", "Jam is red."
DICTATED = f"{FIRST} {SECOND}"
ROOM = len(DICTATED) + 1  # tokens, since the model may spell it out letter by letter


def grammar(text):
    """For a request's field `grammar`. It leaves the model only this to write."""
    return f"root ::= {json.dumps(text)}"


@pytest.fixture(scope="session")
def llama_url():
    """The base URL of llama.cpp on SmolLM2-135M-Instruct. Without a grammar or schema it writes DICTATED."""
    if not llama_server.program("llama-server"):
        pytest.skip(llama_server.HOW_TO_GET)
    with llama_server.serve(grammar=grammar(DICTATED)) as url:
        yield url
