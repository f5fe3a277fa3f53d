"""halluguard for LlamaIndex: `engine = GuardedQueryEngine(engine)`, or `llm = GuardedLLM(llm)`."""

from importlib.util import find_spec

if find_spec("llama_index") is None or find_spec("llama_index.core") is None:
    raise ModuleNotFoundError(
        'llama_index_halluguard needs LlamaIndex. In the halluguard folder, run: pip install ".[llamaindex]"',
        name="llama_index.core",
    )

from llama_index_halluguard.evaluator import GuardEvaluator
from llama_index_halluguard.generator import LlamaIndexGenerator
from llama_index_halluguard.handler import GuardEventHandler
from llama_index_halluguard.llm import GuardedLLM
from llama_index_halluguard.parser import GuardOutputParser
from llama_index_halluguard.query_engine import GuardedQueryEngine
from llama_index_halluguard.synthesizer import GuardedSynthesizer

__all__ = [
    "GuardEvaluator",
    "GuardEventHandler",
    "GuardOutputParser",
    "GuardedLLM",
    "GuardedQueryEngine",
    "GuardedSynthesizer",
    "LlamaIndexGenerator",
]
