"""The guards that people run instead, as models of the same shape. Random weights take as long as any."""

import torch
import transformers

from benchmarks.timing import Work
from halluguard.models.checker.manifest import SHIPPED, Manifest
from halluguard.rows import Row
from halluguard.text.split.splitter import split


def token_classifier(dtype: torch.dtype, *, streamed: bool = False) -> Work:
    """A: ModernBERT-base over prompt, evidence and answer. In a stream it runs again for each sentence."""
    model = transformers.ModernBertForTokenClassification(transformers.ModernBertConfig()).eval().to(dtype)
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", model_max_length=8192)

    @torch.inference_mode()
    def run(row: Row) -> None:
        for end in [sentence.end for sentence in split(row.response)] if streamed else [len(row.response)]:
            text = "\n".join([row.prompt or "", _evidence(row), row.response[:end]])
            model(tokenizer(text, return_tensors="pt")["input_ids"])

    return run


def entailment() -> Work:
    """B: our backbone in fp32 over the whole evidence, in windows of 512 tokens, for each sentence."""
    base = Manifest.load(SHIPPED).repository
    config = transformers.AutoConfig.from_pretrained(base.name, revision=base.revision)
    model = transformers.DebertaV2ForSequenceClassification(config).eval().float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(base.name, revision=base.revision)

    @torch.inference_mode()
    def run(row: Row) -> None:
        evidence = tokenizer.encode(_evidence(row))
        for sentence in split(row.response):
            claim = tokenizer.encode(sentence.text)[1:256]
            for start in range(0, len(evidence), room := 512 - len(claim)):
                model(torch.tensor([evidence[start : start + room] + claim]))

    return run


def _evidence(row: Row) -> str:
    return "\n".join(passage.text for passage in row.context)
