"""Loopback mocks of six providers' APIs, which refuse a request by the rules that each provider documents.

with Anthropic(Says("It is so.", "It is ZEBRA.", thinks=True), Says("Yes.")) as server:
    ...  # point the real client at server.url
    assert not server.refused
"""

from tests.providers.anthropic import Anthropic
from tests.providers.bedrock import Bedrock
from tests.providers.gemini import Gemini
from tests.providers.ollama import Ollama
from tests.providers.openai import ChatCompletions, Responses
from tests.providers.server import Provider, Says

__all__ = ["Anthropic", "Bedrock", "ChatCompletions", "Gemini", "Ollama", "Provider", "Responses", "Says"]
