"""What the exchanges of OpenAI's two APIs share. Both work on the JSON that goes over the wire."""

from abc import abstractmethod
from collections.abc import AsyncIterable, Iterable
from dataclasses import replace
from typing import Any

from halluguard.hooks import KEY, CallSettings, Exchange, Hook, TokenReader, name_in, refusals, settings_for
from halluguard.models.generators import Chunk, Generator, Prompt
from halluguard.openai.link import Json, Link, areplies, replies

# Our own requests keep the fields that say who answers, for whom and how. Tools, formats and limits go.
_ROUTING = ("model", "provider", "service_tier", "user", "safety_identifier")
_KEPT = (*_ROUTING, "reasoning", "reasoning_effort", "chat_template_kwargs")

OR_SKIP = f'To have it unchecked, send "{KEY}": {{"skip": true}}.'


class ApiExchange(Exchange[list[Json]]):
    """One answer to the caller's `body`, whose reply has `begun`. It gives events, or one whole reply."""

    route: str
    ending = b""  # what follows a stream's last event

    def __init__(
        self,
        hook: Hook,
        messages: list[Any],
        settings: CallSettings,
        model: "OwnModel",
        begun: Iterable[Json] | AsyncIterable[Json],
        *,
        streams: bool,
    ) -> None:
        super().__init__(hook, messages, settings, model)
        self.body = self.options = model.body
        self.streams, self.tokens = streams, TokenReader()
        self.own_model, self._link = model, model.link
        self._begun: Any = begun

    @staticmethod
    @abstractmethod
    def messages_of(body: Json, link: Link) -> list[Any]:
        """All that the model will read. Raises `InputError` if its answer could not be guarded."""

    @staticmethod
    @abstractmethod
    def request(body: Json, prompt: Prompt) -> Json:
        """The caller's request, asking also for what the guard needs."""

    @staticmethod
    @abstractmethod
    def own_request(body: Json, prompt: Prompt) -> Json:
        """`body`, made into a request for a reply to the prompt's messages."""

    @staticmethod
    @abstractmethod
    def whole(reply: Json) -> Chunk:
        """The reply to a request of our own."""

    @staticmethod
    def split(replies: list[Json]) -> list[list[Json]]:
        """The replies of each answer, where one request has several."""
        return [replies]

    @staticmethod
    def join(answers: list[Json]) -> Json:
        """Their whole replies as one."""
        return answers[0]

    def send(self, prompt: Prompt) -> Iterable[Json]:
        return replies(self._link.post(self._again(prompt)), self.body) if self.attempt else self._begun

    def asend(self, prompt: Prompt) -> Any:
        return areplies(self._link.post(self._again(prompt)), self.body) if self.attempt else self._begun

    def _again(self, prompt: Prompt) -> Json:
        return self.own_request({name: value for name, value in self.body.items() if name != "n"}, prompt)


class OwnModel(Generator):
    """The model that a request names, with the caller's key. It reviews, rewrites and answers probes."""

    def __init__(self, api: type[ApiExchange], link: Link, body: Json) -> None:
        self._api, self.link, self.body = api, link, body
        self.name = name_in(body) or "default"
        self.identity = (link.server, self.name)

    def name_if_unnamed(self, name: str | None) -> None:
        if name and not self.body.get("model"):
            self.body, self.name, self.identity = self.body | {"model": name}, name, (self.link.server, name)

    def stream(self, prompt: Prompt) -> Iterable[Chunk]:
        yield refusals.sample(self, self._ask, prompt)

    def _ask(self, prompt: Prompt) -> Chunk:
        kept = {name: self.body[name] for name in _KEPT if name in self.body}
        return self._api.whole(self.link.wait(self.link.post(self._api.own_request(kept, prompt))))


def has_several_answers(body: Json) -> bool:
    return body.get("n") not in (None, 1)


def with_settings(body: Json, prompt: Prompt, length: str) -> Json:
    """The request with the prompt's temperature and limit, if the model takes them, the limit as `length`."""
    taken = settings_for(replace(prompt, logprobs=False), body)
    if limit := taken.pop("max_tokens", None):
        taken[length] = min(limit, body.get(length) or limit)
    return body | taken
