"""halluguard for LangChain: `llm = GuardedChatModel(llm)`."""

from importlib.util import find_spec

if find_spec("langchain_core") is None:
    raise ModuleNotFoundError(
        'langchain_halluguard needs LangChain. In the halluguard folder, run: pip install ".[langchain]"',
        name="langchain_core",
    )

from langchain_halluguard.chat_model import GuardedChatModel

__all__ = ["GuardedChatModel"]
