"""OpenAI's Chat Completions and Responses APIs, guarded: for `guarded(OpenAI())` and for the proxy."""

from halluguard.openai.client import guarded

__all__ = ["guarded"]
