"""Very small causal models with random weights, and a tokenizer to match. Nothing is downloaded."""

from functools import cache

import pytest
import tokenizers
import torch
import transformers
from tokenizers import pre_tokenizers

from halluguard.models.proxies import LocalProxy

QUESTION = "Who was Ada Lovelace?"
PASSAGE = "Ada Lovelace was a mathematician. She was born in London in 1815 and worked with Charles Babbage."
SENTENCES = [
    "Ada Lovelace was born in London on 10 December 1815.",
    "She wrote the first program for the Analytical Engine.",
    "It never ran.",  # no keyword
    "Her café in Zürich sold 40 kinds of tea.",
]
ANSWER = " ".join(SENTENCES)

_TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
_SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
_GROUPED = {**_SIZES, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 512}
ARCHITECTURES = {
    "llama": _GROUPED,
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 512},
    "mistral": {**_GROUPED, "sliding_window": 24},
    "gemma2": {**_GROUPED, "sliding_window": 24, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 4},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},  # its attention cannot be replaced
    "lfm2": {**_GROUPED, "layer_types": ["conv", "full_attention"]},  # a convolution mixes positions too
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},  # no attention at all
}


def tiny_tokenizer(chat=False, size=420):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<|end|>", "<|turn|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([QUESTION, PASSAGE, ANSWER, "in <DATE> by <PERSON>"], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|end|>", chat_template=_TEMPLATE if chat else None
    )


def save_tiny(architecture, folder, seed=0):
    """Weights are large enough that attention and probabilities are far from even."""
    transformers.set_seed(seed)
    tokenizer = tiny_tokenizer(chat=architecture == "llama")
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        initializer_range=0.3,
        bos_token_id=0,
        eos_token_id=0,
        **ARCHITECTURES[architecture],
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The folder of a model, by architecture."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HALLUGUARD_CACHE", str(tmp_path_factory.getbasetemp() / "focus-cache"))
        yield cache(lambda architecture: save_tiny(architecture, tmp_path_factory.mktemp(architecture)))


@pytest.fixture(scope="module")
def proxy(folder):
    load = cache(lambda name, window: LocalProxy(folder(name), dtype=torch.float32, window=window))
    return lambda name="llama", window=None: load(name, window)
