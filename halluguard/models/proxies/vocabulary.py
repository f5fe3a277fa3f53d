"""A proxy's tokenizer, as the Focus detector needs it: with offsets, and safe to share between threads."""

import hashlib
import re
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer

from halluguard.errors import ModelError

_QUESTION, _ANSWER = "HALLUGUARDQUESTION", "HALLUGUARDANSWER"
_OPENS_TAG = re.compile(r"<[A-Z]*$")


class Vocabulary:
    """The proxy reads `opening`, the evidence and the question, `closing`, and then the answer."""

    def __init__(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise ModelError(
                f"The tokenizer of {tokenizer.name_or_path} gives no character offsets, so scores cannot be "
                "mapped to the text. Name a proxy that has a tokenizer.json."
            )
        serialised = tokenizer.backend_tokenizer.to_str()
        self.fingerprint = hashlib.sha256(serialised.encode()).hexdigest()[:16]
        self.tokenizer = Tokenizer.from_str(serialised)
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.opening, self.closing = self._frame(tokenizer)
        self.tokenizer.encode_special_tokens = True  # from here on, a written "<|im_end|>" is only text

    def encode(self, text: str, after: str = "\n") -> tuple[list[int], list[tuple[int, int]]]:
        """The ids and offsets of a text that follows `after`. Alone, some tokenizers would add a space."""
        found = self.tokenizer.encode(after + text, add_special_tokens=False)
        shift = len(after)
        own = [(id, span) for id, span in zip(found.ids, found.offsets, strict=True) if span[1] > shift]
        return [id for id, _ in own], [(max(start - shift, 0), end - shift) for _, (start, end) in own]

    @cached_property
    def tag_openers(self) -> list[int]:
        """The tokens with which a tag such as `<DATE>` could begin."""
        return [id for token, id in self.tokenizer.get_vocab().items() if _OPENS_TAG.search(token)]

    def _frame(self, tokenizer: Any) -> tuple[list[int], list[int]]:
        """What a chat template puts around the question. Without one, the answer starts on the next line."""
        start = tokenizer.bos_token or tokenizer.eos_token or "\n"
        before, between = "", "\n"
        if tokenizer.chat_template:
            turns = [{"role": "user", "content": _QUESTION}, {"role": "assistant", "content": _ANSWER}]
            rendered = tokenizer.apply_chat_template(turns, tokenize=False)
            before, _, between = rendered.partition(_ANSWER)[0].partition(_QUESTION)
        opening = self.tokenizer.encode(before or start, add_special_tokens=False).ids
        return opening, self.encode(between, after="a")[0]
