"""Loading transformers' models and tokenizers."""

import pytest
import transformers

from halluguard import ModelError
from halluguard.models.causal import load_tokenizer


@pytest.mark.parametrize("kind", ["deberta-v2", "t5", "gpt2", "qwen2", "bert"])
def test_a_config_alone_is_not_taken_for_a_tokenizer(kind, tmp_path):
    """That is all the cache holds once the model has loaded, and its tokenizer is yet to be fetched."""
    transformers.AutoConfig.for_model(kind).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="no tokenizer files"):
        load_tokenizer(tmp_path)
