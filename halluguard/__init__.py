"""Check each sentence an LLM writes against its sources, before the user sees it."""
