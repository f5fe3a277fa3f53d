"""vLLM's offline engine as a generator."""

import os
import threading
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from halluguard.errors import InputError, ModelError
from halluguard.models.generators.base import Chunk, Generator, Interrupted, Prompt
from halluguard.models.generators.chat import Chat, Reply
from halluguard.models.generators.logprobs import TOP_LOGPROBS, entropy_of
from halluguard.models.generators.settings import Sampling


@dataclass
class _Request:
    reply: Reply
    id: str = field(default_factory=lambda: f"halluguard-{uuid.uuid4().hex}")


class VLLMGenerator(Generator):
    """A `vllm.LLM`, or a hub name or folder to build one from, with prefix caching and `engine_options`.

    `LLM.generate` returns only whole replies, so this steps the engine under it. Streams and samples from
    all threads share the engine's batches, and nothing else may use the engine while they run.
    """

    def __init__(
        self,
        model: Any,
        *,
        temperature: float | None = None,
        seed: int | None = None,
        template_options: Mapping[str, Any] | None = None,
        **engine_options: Any,
    ) -> None:
        self._sampling = Sampling(temperature, seed)
        try:
            from vllm import LLM
        except ImportError as error:
            raise ModelError("vLLM is not installed. Run `pip install vllm`.") from error
        if isinstance(model, str | os.PathLike):
            try:
                model = LLM(os.fspath(model), **{"enable_prefix_caching": True, **engine_options})
            except Exception as error:
                raise ModelError(f"vLLM cannot start with {model}: {error}") from error
        elif engine_options or not isinstance(model, LLM):
            raise InputError("Pass a `vllm.LLM` alone, or a model's name with options for the engine.")
        self._engine = model.llm_engine
        self.name = self._engine.model_config.model
        if not hasattr(tokenizer := model.get_tokenizer(), "chat_template"):
            raise InputError('This generator needs a transformers tokenizer. Pass `tokenizer_mode="hf"`.')
        self._chat = Chat(tokenizer, self._engine.model_config.max_model_len, template_options)
        self._defaults = model.get_default_sampling_params()
        self._outputs: dict[str, deque[Any]] = {}
        self._lock = threading.RLock()

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        with self._submitted([prompt]) as (request,):
            yield from self._read(request)

    def sample(self, prompts: list[Prompt]) -> list[Chunk]:
        with self._submitted(prompts) as requests:
            return [Chunk.joined(self._read(request)) for request in requests]

    @contextmanager
    def _submitted(self, prompts: list[Prompt]) -> Iterator[list[_Request]]:
        encoded = [self._chat.opening(prompt) + self._chat.continuing(prompt.prefix) for prompt in prompts]
        requests = [_Request(Reply(self._chat, p, len(ids))) for p, ids in zip(prompts, encoded, strict=True)]
        try:
            with self._engine_in_use():
                seeds = self._sampling.seeds(prompts)
                for request, prompt, ids, seed in zip(requests, prompts, encoded, seeds, strict=True):
                    self._outputs[request.id] = deque()
                    settings = self._settings(prompt, request.reply.limit, seed)
                    self._engine.add_request(request.id, {"prompt_token_ids": ids}, settings)
            yield requests
        finally:
            self._drop(requests)

    def _settings(self, prompt: Prompt, limit: int, seed: int) -> Any:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        temperature = self._sampling.temperature_of(prompt)
        inherited = ("top_p", "top_k", "min_p", "repetition_penalty")
        return SamplingParams(
            **{name: getattr(self._defaults, name) for name in inherited},
            temperature=self._defaults.temperature if temperature is None else temperature,
            max_tokens=limit,
            seed=None if self._sampling.seed is None else seed,
            logprobs=TOP_LOGPROBS if prompt.logprobs else None,
            output_kind=RequestOutputKind.DELTA,
            detokenize=False,  # `Reply` does it, and keeps each token beside its text
        )

    def _read(self, request: _Request) -> Iterator[Chunk]:
        while True:
            output = self._next(request)
            for index, token in enumerate(output.token_ids):
                likely = {i: x.logprob for i, x in output.logprobs[index].items()} if output.logprobs else {}
                last = output.finish_reason == "stop" and index == len(output.token_ids) - 1
                entropy = entropy_of(likely.values())
                yield request.reply.add(token, likely.get(token, 0), entropy, likely, last=last)
                if request.reply.finished:
                    self._drop([request])
                    return
            if output.finish_reason:
                raise Interrupted(f'vLLM ended a reply with "{output.finish_reason}". See its log.')

    def _next(self, request: _Request) -> Any:
        """Whoever lacks a token steps the engine, and files what it gives for the others."""
        waiting = self._outputs[request.id]
        while not waiting:
            with self._engine_in_use():
                if waiting:
                    break
                if not self._engine.has_unfinished_requests():
                    raise Interrupted("vLLM lost a request. Let nothing else use the engine meanwhile.")
                for result in self._engine.step():
                    if result.request_id in self._outputs:
                        self._outputs[result.request_id].extend(result.outputs)
        return waiting.popleft()

    def _drop(self, requests: list[_Request]) -> None:
        with self._engine_in_use():
            if ids := [request.id for request in requests if self._outputs.pop(request.id, None) is not None]:
                self._engine.abort_request(ids)  # it passes over those that have finished

    @contextmanager
    def _engine_in_use(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except Interrupted:
                raise
            except Exception as error:
                raise ModelError(f"vLLM's engine failed ({type(error).__name__}). See its log.") from error
