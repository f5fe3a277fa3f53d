import pytest
from llama_index.core import MockEmbedding, Settings

from tests.llama_index_fakes import always


@pytest.fixture(autouse=True)
def no_openai_defaults(monkeypatch):
    """Some parts of LlamaIndex reach for OpenAI even when given a model."""
    monkeypatch.setattr(Settings, "_llm", always(AssertionError("The default model was called.")))
    monkeypatch.setattr(Settings, "_embed_model", MockEmbedding(embed_dim=2))
