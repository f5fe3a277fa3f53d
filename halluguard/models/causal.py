"""Loading causal language models and their tokenizers."""

import os
from typing import Any

import torch
import transformers

from halluguard.errors import ModelError
from halluguard.models.devices import best_device, best_dtype
from halluguard.models.hub import Repository
from halluguard.models.pretrained import load_pretrained

Source = str | os.PathLike[str] | Repository


def load_causal(
    name: Source, device: str | None = None, dtype: torch.dtype | None = None, **options: Any
) -> tuple[Any, Any]:
    """A model from the hub or a folder, ready for inference, and its tokenizer.

    Each call loads its own copy, so the caller may change its settings, and should keep it. `options` go to
    `from_pretrained`.
    """
    source, device = _repository(name), device or best_device()
    config = load_pretrained(transformers.AutoConfig, source)
    if config.is_encoder_decoder or not _is_causal(config):
        raise ModelError(
            f"{source.name} is not a causal language model. Name one that writes from left to right, such "
            "as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # torch asserts that it was built for a device
        raise ModelError(f'Cannot run {source.name} on "{device}": {error}. Pass device="cpu".') from error
    tokenizer = load_tokenizer(source)
    model = load_pretrained(
        transformers.AutoModelForCausalLM, source, dtype=dtype or best_dtype(device), **options
    )
    try:
        return model.requires_grad_(False).eval().to(device), tokenizer
    except torch.OutOfMemoryError as error:
        raise ModelError(
            f'{source.name} does not fit on "{device}". Name a smaller model, or serve it with vLLM.'
        ) from error


def load_tokenizer(name: Source) -> Any:
    """The tokenizer alone, for a model that runs elsewhere."""
    return load_pretrained(transformers.AutoTokenizer, _repository(name))


def _repository(name: Source) -> Repository:
    return name if isinstance(name, Repository) else Repository(os.path.expanduser(name))


def _is_causal(config: Any) -> bool:
    """transformers would also give BERT a causal head, and leave it reading in both directions."""
    kind = type(config)
    masked = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    return kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not masked
