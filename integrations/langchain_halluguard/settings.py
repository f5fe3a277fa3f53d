"""A call's own settings: under `halluguard` in the config's `configurable` or `metadata`, or as a keyword."""

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config

from halluguard.hooks import KEY, CallSettings


@dataclass(frozen=True, slots=True, repr=False)
class Settings:
    """What the config says about one call of a guarded model.

    LangChain hands a model's `_generate` and `_stream` the keywords and not the config, so this travels as a
    keyword. Keywords are traced and a config may hold API keys, so it is a plain object that prints nothing.
    """

    call: CallSettings
    configurable: dict[str, Any]  # for an inner model with configurable fields, or with a guard of its own
    invoked: bool  # LangChain streams an `invoke` too when something listens, but reads the cache first


def given_in(config: RunnableConfig | None) -> object:
    config = ensure_config(config)
    return config["configurable"].get(KEY, config["metadata"].get(KEY))


def with_settings(
    config: RunnableConfig | None, kwargs: dict[str, Any], *, invoked: bool = False
) -> dict[str, Any]:
    """The call's keywords with its `Settings` among them. The keyword wins over the config."""
    if isinstance(kwargs.get(KEY), Settings):
        return kwargs
    config = ensure_config(config)
    given = kwargs.get(KEY, given_in(config))
    # LangGraph's private keys would tie the inner model to the graph.
    fields = {key: value for key, value in config["configurable"].items() if not key.startswith("__")}
    fields |= {} if given is None else {KEY: given}
    return {**kwargs, KEY: Settings(CallSettings.read(given), fields, invoked)}


def passing_settings(method: Any, *, invoked: bool = False) -> Any:
    """A method of a chat model that also passes on what its config says."""

    def call(self: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return method(self, input, config, **with_settings(config, kwargs, invoked=invoked))

    return call
