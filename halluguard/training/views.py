"""Paraphrased views of sentences, for CCHD: made by a model, filtered, and cached."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, Protocol

import torch
import transformers

from halluguard.errors import ModelError
from halluguard.models.devices import best_device, best_dtype
from halluguard.models.embedder import embedder
from halluguard.models.hub import Repository, cache_folder
from halluguard.text.words import is_name, terms
from halluguard.training.drafts import Draft
from halluguard.values.compare import says_the_same
from halluguard.values.scan import find_quantities

_BATCH = 64
_SIMILARITY = 0.85  # below this, a weak translator has usually lost or garbled part of the meaning
_NEGATION = re.compile(r"\b(?:no|not|never|none|nothing|neither|nor|without|cannot)\b|n['’]t\b", re.I)


class Paraphraser(Protocol):
    """Rewords sentences. Its `repr` names its cache."""

    def __call__(self, sentences: Sequence[str]) -> list[str]: ...


@dataclass(frozen=True)
class BackTranslation:
    """Translate into `language` and back. T5 is told the direction; others, such as Marian, know it."""

    there: str = "google-t5/t5-small"
    back: str = "google/flan-t5-base"
    language: str = "French"

    def __call__(self, sentences: Sequence[str]) -> list[str]:
        foreign = _translate(self.there, sentences, f"English to {self.language}")
        return _translate(self.back, foreign, f"{self.language} to English")


@dataclass(frozen=True)
class Instructed:
    """Ask an instruction model for another wording."""

    model: str

    def __call__(self, sentences: Sequence[str]) -> list[str]:
        ask = "Rewrite this sentence in other words, keeping every fact, name and number: "
        replies = _generate(self.model, [ask + sentence for sentence in sentences])
        return [reply.strip().partition("\n")[0].strip('"') for reply in replies]


def with_given_views(drafts: Sequence[Draft]) -> list[Draft]:
    """The drafts without those of the data's own paraphrases that change a fact."""
    return [
        replace(d, views=tuple(v for v in d.views if keeps_the_facts(d.sentence.text, v))) for d in drafts
    ]


def with_views(
    drafts: Sequence[Draft], paraphraser: Paraphraser, advance: Callable[[int], None] = lambda count: None
) -> list[Draft]:
    """The drafts, each with one more view if the paraphraser gives a faithful one."""
    made = make_views((draft.sentence.text for draft in drafts), paraphraser, advance)
    return [
        replace(d, views=(*d.views, made[d.sentence.text])) if d.sentence.text in made else d for d in drafts
    ]


def make_views(
    sentences: Iterable[str], paraphraser: Paraphraser, advance: Callable[[int], None] = lambda count: None
) -> dict[str, str]:
    """A view for each sentence that gets a faithful one. An interrupted run keeps the batches it finished."""
    path = cache_folder("views") / f"{hashlib.sha256(repr(paraphraser).encode()).hexdigest()[:16]}.jsonl"
    wanted = set(sentences)
    with path.open("a+", encoding="utf-8") as file:
        file.seek(0)
        known = dict(_entries(file))
        advance(len(wanted & known.keys()))
        missing = iter(sorted(wanted - known.keys(), key=lambda sentence: (len(sentence), sentence)))
        while batch := list(islice(missing, _BATCH)):
            made = dict(zip(batch, paraphraser(batch), strict=True))
            file.write("\n" + json.dumps(made))
            file.flush()
            known |= made
            advance(len(batch))
    _load.cache_clear()
    return {s: known[s] for s in wanted if keeps_the_facts(s, known[s]) and _is_close(s, known[s])}


def keeps_the_facts(sentence: str, view: str) -> bool:
    """Whether a view is a new wording with the same numbers, names and negations."""
    ours, theirs = find_quantities(sentence), find_quantities(view)
    return (
        bool(view.strip())
        and view.casefold().split() != sentence.casefold().split()
        and len(_NEGATION.findall(sentence)) == len(_NEGATION.findall(view))
        and all(any(says_the_same(a, b) for b in theirs) for a in ours)
        and all(any(says_the_same(b, a) for a in ours) for b in theirs)
        and _names(sentence) <= {term.stem for term in terms(view)}
        and _names(view) <= {term.stem for term in terms(sentence)}
    )


def _names(text: str) -> set[str]:
    words = ((term, text[term.start : term.end]) for term in terms(text))
    return {term.stem for term, word in words if is_name(word) or (term.start and word[0].isupper())}


def _is_close(sentence: str, view: str) -> bool:
    first, second = embedder()([sentence, view])
    return bool(first @ second >= _SIMILARITY)


def _entries(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        try:
            yield from json.loads(line).items()
        except ValueError:  # a batch that an interruption cut short is made again
            continue


def _translate(name: str, sentences: Sequence[str], direction: str) -> list[str]:
    prefix = f"translate {direction}: " if _load(name)[1].config.model_type == "t5" else ""
    return _generate(name, [prefix + sentence for sentence in sentences])


def _generate(name: str, prompts: list[str]) -> list[str]:
    tokenizer, model = _load(name)
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        prompts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    inputs = tokenizer(prompts, return_tensors="pt", padding=True).to(model.device)
    length = inputs["input_ids"].shape[1]
    with torch.inference_mode():
        output = model.generate(**inputs, max_new_tokens=length * 3 // 2, do_sample=False, num_beams=1)
    return tokenizer.batch_decode(
        output if model.config.is_encoder_decoder else output[:, length:], skip_special_tokens=True
    )


@cache
def _load(name: str) -> tuple[Any, Any]:
    try:
        translates = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if translates else transformers.AutoModelForCausalLM
        model = kind.from_pretrained(
            name, dtype=best_dtype(best_device()), use_safetensors=True, trust_remote_code=False
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        if "safetensors" in str(error) or "trust_remote_code" in str(error):
            raise ModelError(f"{name} needs pickled weights or its own code. Name another model.") from error
        raise Repository(name).unavailable(error) from error
    tokenizer.padding_side = "right" if translates else "left"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer, model.to(best_device())
