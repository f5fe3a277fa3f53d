"""A transformers model as a generator."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import transformers

from halluguard.errors import InputError, ModelError
from halluguard.models.causal import load_causal
from halluguard.models.generators.base import Chunk, Generator, Prompt
from halluguard.models.generators.batches import Copies, Network, Tree
from halluguard.models.generators.caches import Line, Pool, shared
from halluguard.models.generators.chat import Chat, Reply
from halluguard.models.generators.logprobs import TOP_LOGPROBS
from halluguard.models.generators.settings import Sampling, require_count

# What one batch may hold beyond its first prompt. Every token attends over all of it, so more is slower.
_BATCH_PROMPT_TOKENS = 2048
_BATCH_REPLY_TOKENS = 8192
_SENTENCE_END = re.compile(r"[.!?:]\S*$")
_FILTERS = {
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}


class TransformersGenerator(Generator):
    """A causal model in this process: a hub name, a folder, or a loaded model with its tokenizer.

    It keeps its key-value caches between calls, so a restart reads only text that the model has not seen.
    """

    in_process = True

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        *,
        temperature: float | None = None,
        seed: int | None = None,
        device: str | None = None,
        dtype: torch.dtype | None = None,
        batch_size: int = 32,
        cache_bytes: int = 4 << 30,
        template_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._sampling = Sampling(temperature, seed)
        require_count("batch_size", batch_size)
        require_count("cache_bytes", cache_bytes, 0)
        if isinstance(model, str | os.PathLike):
            model, own = load_causal(model, device, dtype)
            tokenizer = own if tokenizer is None else tokenizer
        else:
            _require_usable(model, tokenizer, moved=device is not None or dtype is not None)
        self.model, self.tokenizer = model, tokenizer
        self.name = model.name_or_path or type(model).__name__
        self._batch_size = batch_size
        self._network = Network(model)
        window = getattr(self._network.config, "max_position_embeddings", None)
        self._chat = Chat(tokenizer, window, template_options)
        self._pool = Pool(self._network.config, cache_bytes)
        self._lock = threading.RLock()  # held for a token of a stream, or for a whole batch of samples

    def stream(self, prompt: Prompt) -> Iterator[Chunk]:
        line, row = self._begin(prompt)
        try:
            while True:
                before = row.reply.piece
                yield row.choose(line.logits)
                if row.reply.finished:
                    return
                with self._lock, torch.inference_mode():
                    if _SENTENCE_END.search(before) or "\n" in row.reply.piece:
                        line.mark()
                    self._network.read(line, row.ids[-1:])
                    if row.reply.piece:
                        line.reply += row.reply.piece
                        line.ends[len(line.reply)] = len(line.ids)
        finally:
            with self._lock:
                line.live = False
                self._pool.trim()

    def sample(self, prompts: list[Prompt]) -> list[Chunk]:
        rows = [
            self._row(prompt, self._chat.opening(prompt) + self._chat.continuing(prompt.prefix), seed)
            for prompt, seed in zip(prompts, self._sampling.seeds(prompts), strict=True)
        ]
        chunks: dict[_Row, list[Chunk]] = {row: [] for row in rows}
        for live in list(self._batches(rows)):
            with self._lock, torch.inference_mode():
                line = self._line(live[0].ids)
                self._pool.samples.append(line)
                self._pool.trim()
                kind = Tree if self._network.takes_trees else Copies
                batch = kind(self._network, line.fork(len(line.ids)), [row.ids for row in live])
                while live:
                    for row, logits in zip(live, batch.logits, strict=True):
                        chunks[row].append(row.choose(logits))
                    going = [index for index, row in enumerate(live) if not row.reply.finished]
                    if live := [live[index] for index in going]:
                        batch.advance(going, [row.ids[-1] for row in live])
        return [Chunk.joined(chunks[row]) for row in rows]

    def _begin(self, prompt: Prompt) -> tuple[Line, "_Row"]:
        opening = self._chat.opening(prompt)
        with self._lock, torch.inference_mode():
            ids, ends = self._pool.written(opening, prompt.prefix)
            ids = ids + self._chat.continuing(prompt.prefix[max(ends) :])
            row = self._row(prompt, ids, *self._sampling.seeds([prompt]))
            line = self._line(ids)
            line.opening, line.reply, line.live = opening, prompt.prefix, True
            line.ends = ends | {len(prompt.prefix): len(ids)}
            self._pool.answers.append(line)
        return line, row

    def _line(self, ids: list[int]) -> Line:
        line = self._pool.nearest(ids)
        self._network.read(line, ids[len(line.ids) :])
        line.mark()
        return line

    def _row(self, prompt: Prompt, ids: list[int], seed: int) -> "_Row":
        config = self.model.generation_config
        temperature = self._sampling.temperature_of(prompt)
        if temperature is None:
            temperature = (
                0 if not config.do_sample else 1 if config.temperature is None else config.temperature
            )
        listed = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
        reply = Reply(self._chat, prompt, len(ids))
        return _Row(ids, reply, config, temperature, seed, {*listed, self.tokenizer.eos_token_id})

    def _batches(self, rows: list["_Row"]) -> Iterator[list["_Row"]]:
        """Sorted, each prompt stands beside the one that it shares most with."""
        batch: list[_Row] = []
        read = written = 0
        for row in sorted(rows, key=lambda row: row.ids):
            if batch:
                read += len(row.ids) - shared(row.ids, batch[-1].ids)
                written += row.reply.limit
                fits = read <= _BATCH_PROMPT_TOKENS if self._network.takes_trees else row.ids == batch[0].ids
                if not fits or written > _BATCH_REPLY_TOKENS or len(batch) == self._batch_size:
                    yield batch
                    batch, read, written = [], 0, 0
            batch.append(row)
        if batch:
            yield batch


class _Row:
    """One reply being sampled. It has random numbers of its own, so its neighbours do not affect it."""

    def __init__(
        self, ids: list[int], reply: Reply, config: Any, temperature: float, seed: int, endings: set[int]
    ) -> None:
        self.ids, self.reply = list(ids), reply
        self._temperature, self._endings = temperature, endings
        self._random = torch.Generator().manual_seed(seed)
        self._penalty = float(config.repetition_penalty or 1)
        self._filters = [kind(value) for name, kind in _FILTERS.items() if (value := getattr(config, name))]

    @torch.inference_mode()
    def choose(self, logits: torch.Tensor) -> Chunk:
        logprobs = (scores := logits.cpu()).log_softmax(-1)
        entropy = torch.special.entr(logprobs.exp()).sum()
        if entropy.isnan():
            raise ModelError("The model's logits are not numbers. Load it in bfloat16 or float32.")
        scores = scores[None]
        if self._penalty != 1:
            penalise = transformers.RepetitionPenaltyLogitsProcessor(self._penalty)
            scores = penalise(torch.tensor([self.ids]), scores)
        if self._temperature < 1e-4:
            token = int(scores.argmax())
        else:
            scores = scores / self._temperature
            for keep_likely in self._filters:
                scores = keep_likely(None, scores)
            token = int(torch.multinomial(scores.softmax(-1), 1, generator=self._random))
        self.ids.append(token)
        top = logprobs.topk(min(TOP_LOGPROBS, len(logprobs)) if self.reply.wants_likely else 0)
        likely = dict(zip(top.indices.tolist(), top.values.tolist(), strict=True))
        last = token in self._endings
        return self.reply.add(token, float(logprobs[token]), float(entropy), likely, last=last)


def _require_usable(model: Any, tokenizer: Any, *, moved: bool) -> None:
    if getattr(model, "generation_config", None) is None or model.config.is_encoder_decoder:
        raise InputError(
            f"`model` is of type {type(model).__name__}. Pass a hub name, a folder or a causal model."
        )
    if tokenizer is None:
        raise InputError("A loaded model needs its tokenizer: `TransformersGenerator(model, tokenizer)`.")
    if model.training:
        raise InputError(
            "The model is in training mode, where dropout garbles it. Call `model.eval()` first."
        )
    if moved:
        raise InputError(
            "`device` and `dtype` are for loading by name. Move a loaded model with `model.to()`."
        )
