"""The vLLM generator, against a stand-in that has the signatures of vLLM's `LLM` and V1 `LLMEngine`."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import Enum
from types import SimpleNamespace

import pytest

from benchmarks.llama_server import SMALLEST
from halluguard import InputError, ModelError
from halluguard.models.causal import load_tokenizer
from halluguard.models.generators import Chunk, Interrupted, Prompt, VLLMGenerator, as_generator

pytestmark = pytest.mark.model

ANSWER = "The fee is 5 €. It is due in May 😀."
ASK = Prompt.asking("What is the fee?")
RequestOutputKind = Enum("RequestOutputKind", ["CUMULATIVE", "DELTA", "FINAL_ONLY"])


@dataclass(kw_only=True)
class SamplingParams:
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    seed: int | None = None
    max_tokens: int | None = 16
    logprobs: int | None = None
    detokenize: bool = True
    output_kind: RequestOutputKind = RequestOutputKind.CUMULATIVE


class LLMEngine:
    """Writes what remains of ANSWER, two tokens a step for each request."""

    def __init__(self, model, tokenizer):
        self.model_config = SimpleNamespace(model=model, max_model_len=128)
        self.tokenizer, self.running, self.added, self.batches = tokenizer, {}, [], []

    def add_request(self, request_id, prompt, params, arrival_time=None, lora_request=None):
        assert isinstance(request_id, str)
        assert params.output_kind is RequestOutputKind.DELTA
        written = self.tokenizer.decode(prompt["prompt_token_ids"]).rpartition("assistant\n")[2]
        ids = [*self.tokenizer.encode(ANSWER.removeprefix(written)), self.tokenizer.eos_token_id]
        self.running[request_id] = (ids[: params.max_tokens], params)
        self.added.append(params)

    def has_unfinished_requests(self):
        return bool(self.running)

    def abort_request(self, request_ids, internal=False):
        for request_id in request_ids:
            self.running.pop(request_id, None)

    def step(self):
        self.batches.append(len(self.running))
        results = []
        for request_id, (ids, params) in list(self.running.items()):
            new, ids[:] = ids[:2], ids[2:]
            finish = None if ids else "stop" if new[-1] == self.tokenizer.eos_token_id else "length"
            logprobs = params.logprobs and [{token: SimpleNamespace(logprob=math.log(0.5))} for token in new]
            output = SimpleNamespace(index=0, text="", token_ids=new, logprobs=logprobs, finish_reason=finish)
            results.append(SimpleNamespace(request_id=request_id, outputs=[output], finished=not ids))
            if finish:
                del self.running[request_id]
        return results


class LLM:
    __module__ = "vllm.entrypoints.llm"

    def __init__(self, model, *, seed=0, **kwargs):
        self.options, self.llm_engine = kwargs, LLMEngine(model, self.tokenizer)
        LLM.latest = self

    def get_tokenizer(self):
        return self.tokenizer

    def get_default_sampling_params(self):
        return SamplingParams(temperature=0.6, top_p=0.9)


@pytest.fixture(scope="module", autouse=True)
def stand_in():
    LLM.tokenizer = load_tokenizer(SMALLEST)
    module = SimpleNamespace(LLM=LLM, SamplingParams=SamplingParams, RequestOutputKind=RequestOutputKind)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("vllm", "vllm.sampling_params"):
            patch.setitem(sys.modules, name, module)
        yield


def test_it_streams_and_continues_with_prefix_caching():
    generator = VLLMGenerator("org/model", dtype="bfloat16")
    assert LLM.latest.options == {"enable_prefix_caching": True, "dtype": "bfloat16"}
    reply = Chunk.joined(generator.stream(replace(ASK, prefix="The fee is 5 €.", logprobs=True)))
    assert reply.text == "".join(token.text for token in reply.tokens) == " It is due in May 😀."
    assert (reply.finish, reply.tokens[0].entropy) == ("stop", pytest.approx(math.log(2)))
    (sent,) = LLM.latest.llm_engine.added
    assert (sent.temperature, sent.top_p, sent.max_tokens + reply.prompt_tokens) == (0.6, 0.9, 128)


def test_samples_join_an_open_stream_s_batch_and_a_closed_stream_is_aborted():
    llm = LLM("org/model")
    generator, engine = VLLMGenerator(llm, seed=1), llm.llm_engine
    stream = generator.stream(ASK)
    first = next(stream)
    replies = generator.sample([replace(ASK, max_tokens=3), replace(ASK, stop=(" is",))])
    assert [(reply.text, reply.finish) for reply in replies] == [
        ("The fee is", "length"),
        ("The fee", "stop"),
    ]
    assert max(engine.batches) == 3
    assert len({params.seed for params in engine.added[1:]}) == 2
    assert first.text + next(stream).text + next(stream).text == "The fee is"
    stream.close()
    assert not engine.running


def test_threads_share_one_engine():
    llm = LLM("org/model")
    with ThreadPoolExecutor(6) as pool:
        texts = set(pool.map(lambda _: Chunk.joined(as_generator(llm).stream(ASK)).text, range(12)))
    assert texts == {ANSWER}


def test_failures_are_ours(monkeypatch):
    llm = LLM("org/model")
    generator = VLLMGenerator(llm)
    with pytest.raises(InputError, match="window"):
        generator.sample([ASK, Prompt.asking("word " * 200)])
    stream = generator.stream(ASK)
    next(stream)
    llm.llm_engine.running.clear()
    with pytest.raises(Interrupted):
        list(stream)
    monkeypatch.setattr(llm.llm_engine, "step", lambda: 1 / 0)
    with pytest.raises(ModelError, match="ZeroDivisionError"):
        generator.sample([ASK])
    assert not llm.llm_engine.running
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(ModelError, match="pip install vllm"):
        VLLMGenerator("org/model")
