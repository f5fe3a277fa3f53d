"""A vLLM server as the proxy, through the log-probabilities of a prompt."""

import json
from pathlib import PurePosixPath
from typing import Any

import torch

from halluguard.errors import InputError, ModelError
from halluguard.models.causal import Source, load_tokenizer
from halluguard.models.generators.base import in_threads
from halluguard.models.proxies.base import TRIAL, Proxy, Segment

_CONCURRENCY = 8

Logprobs = dict[int, float]  # by token id, the log-probabilities at one position


class VLLMProxy(Proxy):
    """A URL, or the user's own `openai` client. The server gives no attention, so nothing is propagated.

    `tokenizer` is a hub name or folder, by default the one that the server loaded. `top` is how many of the
    likeliest tokens are asked for at each position, which vLLM caps at `--max-logprobs`.
    """

    gives_attention = False

    def __init__(
        self,
        server: Any,
        model: str | None = None,
        *,
        tokenizer: Source | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
        retries: int = 4,
        top: int = 20,
        window: int | None = None,
    ) -> None:
        from halluguard.models.generators.server import Server
        from halluguard.models.generators.settings import require_count

        require_count("top", top)
        self._server, self._top = Server(server, api_key=api_key, timeout=timeout, retries=retries), top
        self._model = model or self._server.only_model()
        card = self._card()
        source = str(card.get("root") or self._model)
        try:
            loaded = load_tokenizer(tokenizer or source)
        except ModelError as error:
            raise ModelError(
                f"{error} Name the served model's in `VLLMProxy(url, tokenizer=...)`."
            ) from error
        limit = card.get("max_model_len")
        super().__init__(loaded, limit and limit - 1, window)  # the server insists on writing one token
        self._size = max(self.vocabulary.tokenizer.get_vocab().values()) + 1
        self.name = f"vllm/{PurePosixPath(source).name}/top-{top}"
        # Given text, the server uses its own tokenizer. Another one's ids would be scored as nonsense.
        self._rows(TRIAL, self.vocabulary.tokenizer.encode(TRIAL, add_special_tokens=False).ids)

    def __call__(self, segments: list[Segment]) -> list[Segment]:
        """The server keeps nothing for us, so one request reads a whole chain and answers for all of it."""
        wanted, covered, chains = set(segments), set(), []
        for segment in sorted(segments, key=lambda segment: -segment.end):
            if segment not in covered:
                chains.append(segment.chain())
                covered.update(chains[-1])
        in_threads(lambda chain: self._read(chain, wanted), chains, _CONCURRENCY)
        return segments

    def _read(self, chain: list[Segment], wanted: set[Segment]) -> None:
        ids = [chain[0].inputs[0], *(id for segment in chain for id in segment.ids)]
        rows = self._rows(ids, ids)
        for segment in filter(wanted.__contains__, chain):
            logprobs = torch.full((len(segment.scored), self._size), -torch.inf)
            for into, index in zip(logprobs, segment.scored, strict=True):
                row = {id: value for id, value in rows[segment.positions[index]].items() if id < self._size}
                into[list(row)] = torch.tensor(list(row.values()))
            segment.record(logprobs)

    def _rows(self, prompt: str | list[int], ids: list[int]) -> list[Logprobs]:
        """For each token after the first, the likeliest tokens and the one that stands there."""
        body = {"model": self._model, "prompt": prompt, "prompt_logprobs": self._top}
        body |= {"max_tokens": 1, "temperature": 0, "add_special_tokens": False}
        reply = self._server.call(self._server.client.post, "/completions", body=body, cast_to=str)
        try:
            given = json.loads(reply)["choices"][0]["prompt_logprobs"][1:]
            rows = [{int(id): float(entry["logprob"]) for id, entry in row.items()} for row in given]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._not_vllm() from None
        if len(rows) != len(ids) - 1 or any(id not in row for id, row in zip(ids[1:], rows, strict=True)):
            raise ModelError(
                f"The server at {self._server.url} read other tokens than ours. Name the served model's "
                "tokenizer in `VLLMProxy(url, tokenizer=...)`."
            )
        return rows

    def _card(self) -> dict[str, Any]:
        reply = self._server.call(self._server.client.get, "/models", cast_to=str)
        try:
            cards = {card["id"]: card for card in json.loads(reply)["data"] if "max_model_len" in card}
        except (ValueError, LookupError, TypeError):
            cards = {}
        if not cards:
            raise self._not_vllm()
        if self._model not in cards:
            raise InputError(
                f"The server at {self._server.url} does not serve {self._model}. Name its model."
            )
        card = cards[self._model]
        return cards.get(card.get("parent"), card)  # a LoRA adapter has its base model's tokenizer and window

    def _not_vllm(self) -> ModelError:
        return ModelError(
            f"The server at {self._server.url} gives no log-probabilities for a prompt. Serve the proxy with "
            "vLLM: llama.cpp, Ollama and OpenAI cannot do it."
        )
