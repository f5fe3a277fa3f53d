"""halluguard for LangChain: `llm = GuardedChatModel(llm)`."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any


def _require(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise ModuleNotFoundError(
            f'This needs {package}. In the halluguard folder, run: pip install ".[{extra}]"', name=package
        )


_require("langchain_core", "langchain")

from langchain_halluguard.callback import GuardCallbackHandler  # noqa: E402
from langchain_halluguard.chat_model import GuardedChatModel  # noqa: E402
from langchain_halluguard.generator import LangChainGenerator  # noqa: E402
from langchain_halluguard.parser import GuardOutputParser  # noqa: E402

if TYPE_CHECKING:
    from langchain_halluguard.middleware import GuardMiddleware as GuardMiddleware
    from langchain_halluguard.middleware import send_verdict as send_verdict

# Without the two names for agents, so that `import *` works on langchain-core alone.
__all__ = ["GuardCallbackHandler", "GuardOutputParser", "GuardedChatModel", "LangChainGenerator"]


def __getattr__(name: str) -> Any:
    if name not in ("GuardMiddleware", "send_verdict"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _require("langchain", "agents")
    return getattr(import_module(f"{__name__}.middleware"), name)
