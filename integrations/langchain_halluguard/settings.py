"""A call's own settings: `config={"configurable": {"halluguard": {...}}}`, or the keyword `halluguard=`."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from halluguard.errors import InputError
from halluguard.evidence.messages import read_messages
from halluguard.evidence.passages import Evidence
from langchain_halluguard.messages import KEY, translate

_USAGE = 'Give {"context": documents, "prompt": question}, or {"skip": True}.'


class Settings:
    """What the config says about one call.

    LangChain hands a model's `_generate` and `_stream` the keywords and not the config, so this travels as a
    keyword. Keywords are traced and a config may hold API keys, so it is a plain object that prints nothing.
    """

    __slots__ = ("_given", "configurable")

    def __init__(self, given: object, configurable: Mapping[str, Any]) -> None:
        given = {} if given is None else given
        if (
            not isinstance(given, Mapping)
            or not given.keys() <= {"context", "prompt", "skip"}
            or not isinstance(given.get("skip", False), bool)
        ):
            raise InputError(f"The call's `{KEY}` settings cannot be read. {_USAGE}")
        self._given = given
        # For an inner model with configurable fields. LangGraph's private keys would tie it to the graph.
        self.configurable = {k: v for k, v in configurable.items() if k != KEY and not k.startswith("__")}

    def __repr__(self) -> str:
        return "<settings>"

    def evidence(self, messages: Sequence[BaseMessage]) -> Evidence | None:
        """What the reply is checked against, or None if the call skips the guard."""
        if self._given.get("skip"):
            return None
        context = self._given.get("context")
        if context is None and "context" in self._given:
            context = ()  # a retriever that found nothing must not turn the messages back into evidence
        return read_messages(translate(messages), context, self._given.get("prompt"))


def with_settings(config: RunnableConfig | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The call's keywords with its `Settings` among them. The keyword wins over the config."""
    if isinstance(kwargs.get(KEY), Settings):
        return kwargs
    configurable = ensure_config(config)["configurable"]
    return {**kwargs, KEY: Settings(kwargs.get(KEY, configurable.get(KEY)), configurable)}
