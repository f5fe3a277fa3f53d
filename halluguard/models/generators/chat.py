"""Between text and token ids, for generators that run the model in this process."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from jinja2 import TemplateError

from halluguard.errors import InputError
from halluguard.models.generators.base import Chunk, Prompt
from halluguard.text.quoting import encodable
from halluguard.text.sentence import Token

MAX_TOKENS = 2048  # of a reply, where the prompt sets no limit
_MAX_PENDING = 8  # tokens that wait for the rest of a character; by then the bytes are simply invalid
_MAX_TOKEN_LENGTH = 256  # characters; a generous bound, to refuse a huge prompt without tokenising it


class Chat:
    """A model's tokenizer and window. Control tokens come from the chat template alone, never from text."""

    def __init__(self, tokenizer: Any, window: int | None, template_options: Mapping[str, Any] | None):
        self._tokenizer = tokenizer
        self._window = window
        self._options = dict(template_options or {})
        self._lock = threading.Lock()  # each call writes its settings into the tokenizer
        self._letter = self._encode("a")
        # Without a template the model writes a transcript, and would go on to write the next question.
        self.stop = () if tokenizer.chat_template else ("\nUser:", "\nSystem:", "\nAssistant:")

    def opening(self, prompt: Prompt) -> list[int]:
        """The messages, up to where the reply begins."""
        messages = [_plain(message) for message in prompt.messages]
        if not messages:
            raise InputError("There are no messages. Pass a question, or a list of messages.")
        length = len(prompt.prefix) + sum(len(message["content"]) for message in messages)
        self.room(prompt, length // _MAX_TOKEN_LENGTH)
        if not self._tokenizer.chat_template:
            turns = "".join(f"{m['role'].capitalize()}: {m['content']}\n\n" for m in messages)
            return self._encode(turns + "Assistant:", add_special_tokens=True)
        for attempt in (messages, _without_system(messages)):
            try:
                with self._lock:
                    return self._tokenizer.apply_chat_template(
                        attempt,
                        add_generation_prompt=True,
                        sanitize_control_tokens=True,
                        tokenizer_kwargs={"verbose": False},
                        **self._options,
                    )["input_ids"]
            except TemplateError:
                continue
        raise InputError(
            "The model's chat template refuses these messages. Let user and assistant take turns, "
            "with the user first and last."
        )

    def continuing(self, text: str) -> list[int]:
        """Text that follows other text. On its own, some tokenizers would put a space before it."""
        for anchor in ("\n", "a"):
            before, both = self._encode(anchor), self._encode(anchor + text)
            if both[: len(before)] == before:
                return both[len(before) :]
        return self._encode(text)

    def text(self, ids: Sequence[int]) -> str:
        """Tokens that follow other text. On their own, some tokenizers would drop a leading space."""
        with self._lock:
            return self._tokenizer.decode(
                [*self._letter, *ids], skip_special_tokens=True, clean_up_tokenization_spaces=False
            ).partition("a")[2]

    def room(self, prompt: Prompt, used: int) -> int:
        """How many tokens the reply may have, after a prompt of `used` tokens."""
        wanted = MAX_TOKENS if prompt.max_tokens is None else prompt.max_tokens
        if self._window is None:
            return wanted
        if used >= self._window:
            raise InputError(
                f"The prompt has {used:,} tokens or more, and the model's window holds {self._window:,}. "
                "Pass less context, or use a model with a longer window."
            )
        return min(wanted, self._window - used)

    def _encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        with self._lock:
            return self._tokenizer.encode(
                encodable(text),
                add_special_tokens=add_special_tokens,
                split_special_tokens=True,
                verbose=False,
            )


class Reply:
    """Turns tokens into chunks. It holds back half a character, and what may become a stop string.

    `tokenizers`' DecodeStream would raise where a model writes bytes that are no character.
    """

    def __init__(self, chat: Chat, prompt: Prompt, prompt_tokens: int) -> None:
        self.limit = chat.room(prompt, prompt_tokens)
        self.finished = False
        self._chat = chat
        self._stop = [stop for stop in (*prompt.stop, *chat.stop) if stop]
        self._logprobs = prompt.logprobs
        self._prompt_tokens = prompt_tokens
        self._count = 0
        self._pending: list[int] = []
        self._held: list[Token] = []
        self.piece = ""  # the text that the latest token completed

    @property
    def wants_likely(self) -> bool:
        """Whether the next token should come with the likeliest ones for its position."""
        return self._logprobs and not self._count

    def add(
        self, token: int, logprob: float, entropy: float, likely: Mapping[int, float], *, last: bool
    ) -> Chunk:
        """The chunk that a token releases. `last` marks an end-of-turn token, which is not text."""
        named = tuple((self._chat.text([i]), x) for i, x in likely.items()) if self.wants_likely else ()
        self._count += 1
        if last:
            return self._release(self._held_text(), "stop")
        self._pending.append(token)
        self.piece = self._chat.text(self._pending)
        if self.piece.endswith("\ufffd") and len(self._pending) < _MAX_PENDING:
            self.piece = ""
        else:
            self._pending.clear()
        self._held.append(Token(self.piece, logprob, entropy, named))
        text = self._held_text()
        if found := [text.index(stop) for stop in self._stop if stop in text]:
            return self._release(text[: min(found)], "stop")
        if self._count >= self.limit:
            return self._release(text, "length")
        unsure = any(text.endswith(stop[:n]) for stop in self._stop for n in range(1, len(stop)))
        return self._release("" if unsure else text, None)

    def _held_text(self) -> str:
        return "".join(token.text for token in self._held)

    def _release(self, text: str, finish: Literal["stop", "length"] | None) -> Chunk:
        tokens, left = [], len(text)
        while left:
            token = self._held.pop(0)
            tokens.append(replace(token, text=token.text[:left]))
            left -= len(tokens[-1].text)
        self.finished = finish is not None
        read = self._prompt_tokens if self._count == 1 else 0
        return Chunk(text, tuple(tokens) if self._logprobs else (), read, 1, finish)


def _plain(message: Any) -> dict[str, Any]:
    """A message whose content is one string, which every chat template reads."""
    if isinstance(message, Mapping) and isinstance(message.get("role"), str):
        content = message.get("content") or ""
        if isinstance(content, list) and all(isinstance(p, Mapping) and "text" in p for p in content):
            content = "\n".join(part["text"] for part in content)
        if isinstance(content, str):
            return {**message, "content": encodable(content)}
    raise InputError('This generator reads only messages of text: {"role": "user", "content": "..."}.')


def _without_system(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For templates that know no system role: its text opens the next message."""
    if len(messages) < 2 or messages[0]["role"] != "system":
        return messages
    system, first, *rest = messages
    return [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]
