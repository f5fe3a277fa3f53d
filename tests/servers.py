"""Fixtures for real servers."""

import pytest

from benchmarks import llama_server


@pytest.fixture(scope="session")
def llama_url():
    """The base URL, ending in /v1, of llama.cpp serving SmolLM2-135M-Instruct."""
    if not llama_server.program("llama-server"):
        pytest.skip(llama_server.HOW_TO_GET)
    with llama_server.serve() as url:
        yield url
