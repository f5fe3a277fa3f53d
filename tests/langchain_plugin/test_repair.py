"""SHARS and probes through a LangChain model."""

import asyncio

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM, FakeStreamingListLLM
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.runnables import ConfigurableField

from halluguard import Guard, HalluguardError, Repair
from halluguard.detectors.base import Score
from halluguard.models.generators import Prompt, as_generator
from halluguard.report import Claim
from halluguard.testing import ScriptedDetector
from langchain_halluguard import GuardedChatModel, LangChainGenerator
from tests.langchain_fakes import (
    ANSWER,
    ASK,
    CALL,
    SHOWN,
    USAGE,
    WAYS,
    Scripted,
    every_way,
    gathered,
    guarded,
    policy,
    words,
)


def carries_on(messages):
    return messages[-1].text.startswith("Continue")


def half_true(sentence, _):
    if "ZEBRA" not in sentence.text:
        return 0.0
    spot = (sentence.start, sentence.end)
    claims = Claim(*spot, "ZEBRA", 1.0, "It is ZEBRA dollars."), Claim(*spot, "fee", 0.0, "There is a fee.")
    return Score(1.0, "ZEBRA is wrong", claims)


@every_way
def test_a_sentence_is_rewritten_and_the_model_carries_on_from_the_rewrite(run):
    requests = []

    def script(messages, **kwargs):
        requests.append((messages, kwargs))
        if carries_on(messages):
            return "Delivery is free."
        return ANSWER if messages[-1].text == ASK[-1].text else "There is a fee."

    guard = Guard(detector=ScriptedDetector(half_true), on_flag="repair")
    reply = run(GuardedChatModel(Scripted(script=script), guard=guard).bind_tools([policy]), ASK)
    report = reply.response_metadata.pop("halluguard")
    assert reply.content == "Returns take 30 days. There is a fee. Delivery is free."
    assert "ZEBRA" not in repr([reply, report])
    assert reply.response_metadata == {"model_name": "m", "finish_reason": "stop"}
    assert reply.usage_metadata == {name: 3 * count for name, count in USAGE.items()}
    assert report["usage"] == {"calls": 3, "prompt_tokens": 9, "output_tokens": 12, "reviews": 0}
    for messages, kwargs in requests:
        assert ("tools" in kwargs) == (messages[0].text == ASK[0].text)
        assert not carries_on(messages) or messages[-2].text == "Returns take 30 days. There is a fee."


def repairing(script, **repair):
    return guarded(script, on_flag="repair", repair=Repair(rewrite=False, **repair))


@every_way
def test_temperature_asks_again_and_hotter(run):
    def script(messages, temperature=None):
        return "Delivery is free." if temperature else "Returns take 30 days. Delivery is ZEBRA dollars."

    assert run(repairing(script, strategy="temperature"), ASK).content == SHOWN


@every_way
@pytest.mark.parametrize("attempt", ["first", "later", "after a limit"])
def test_no_tool_call_is_lost_or_doubled(run, attempt):
    call = AIMessageChunk("", tool_call_chunks=[CALL], response_metadata={"finish_reason": "tool_calls"})

    def script(messages, **_):
        if attempt == "later":
            return [call] if carries_on(messages) else "Returns take 30 days. The fee is ZEBRA dollars."
        return [
            AIMessageChunk("Returns take 30 days. The fee is ZEBRA dollars."),
            *[AIMessageChunk(" So ZEBRA.")] * 40,
            call,
        ]

    reply = run(repairing(script, max_drops=1 if attempt == "after a limit" else 99), ASK)
    assert (reply.content, reply.response_metadata["finish_reason"]) == (
        "Returns take 30 days.",
        "tool_calls",
    )
    assert [(each["id"], each["args"]) for each in reply.tool_calls] == [("call-1", {"item": "sofa"})]


@every_way
def test_a_good_reply_costs_one_request_and_comes_out_as_it_went_in(run):
    reply, raw = run(repairing(SHOWN), ASK), Scripted(script=SHOWN).invoke(ASK)
    assert reply.response_metadata.pop("halluguard")["usage"]["calls"] == 1
    assert (reply.content, reply.response_metadata, reply.usage_metadata) == (
        SHOWN,
        raw.response_metadata,
        USAGE,
    )


@every_way
def test_signed_reasoning_survives_a_second_attempt(run):
    def script(messages, **_):
        text = "Returns take 30 days. Delivery is ZEBRA."
        text = "Delivery is free." if carries_on(messages) else text
        thinking = {"type": "thinking", "thinking": "Hmm.", "signature": f"s{len(messages)}", "index": 0}
        return [AIMessageChunk([thinking]), AIMessageChunk([{"type": "text", "text": text, "index": 1}])]

    thinking, text = run(repairing(script), ASK).content
    assert (thinking["thinking"], thinking["signature"], text["text"]) == ("Hmm.", "s2", SHOWN)


def test_the_limit_on_tokens_reaches_the_first_request():
    llm = repairing(lambda _, max_tokens: f"The limit is {max_tokens}.", max_tokens=50)
    assert llm.invoke(ASK).content == "The limit is 50."


@every_way
def test_a_detector_that_reads_tokens_gets_them(run):
    class WithLogprobs(Scripted):
        logprobs: bool = False
        top_logprobs: int = 0

        def _stream(self, *args, **kwargs):
            for chunk in super()._stream(*args, **kwargs):
                for entry in chunk.message.response_metadata.get("logprobs", {}).get("content", ()):
                    if self.logprobs:
                        entry["logprob"] = -9.0 if "ZEBRA" in entry["token"] else -0.1
                yield chunk

    detector = ScriptedDetector(lambda sentence, _: float(min(t.logprob for t in sentence.tokens) < -1))
    detector.needs_logprobs = True
    assert run(GuardedChatModel(WithLogprobs(), guard=Guard(detector=detector)), ASK).content == SHOWN


def test_generate_and_a_model_that_repairs_resume_a_cut_stream():
    def script(messages):
        if carries_on(messages):
            yield from words("Delivery is free.")
        else:
            yield AIMessageChunk("Returns take 30 days. Deliv")
            raise ConnectionError

    guard, llm = Guard(detector=ScriptedDetector()), Scripted(script=script)
    assert "".join(guard.generate("Terms?", generator=llm, context=SHOWN)) == SHOWN
    assert "".join(asyncio.run(gathered(guard.agenerate("Terms?", generator=llm, context=SHOWN)))) == SHOWN
    for way in ("stream", "astream"):
        assert WAYS[way](guarded(script, on_flag="repair"), ASK).text == SHOWN
        with pytest.raises(ConnectionError):
            WAYS[way](guarded(script), ASK)


def test_a_model_of_plain_text_is_a_generator_too():
    prompt = Prompt.asking("Why?")
    assert LangChainGenerator(FakeListLLM(responses=["So."])).sample([prompt])[0].text == "So."
    assert (
        "".join(c.text for c in as_generator(FakeStreamingListLLM(responses=["So."])).stream(prompt)) == "So."
    )


class Echo(Scripted):
    """Replies with the settings that it was called with."""

    temperature: float = 0.0
    num_predict: int = 0

    def _stream(self, messages, **kwargs):
        said = f"{self.temperature} {self.num_predict} {sorted(kwargs.keys() - {'run_manager', 'stop'})}"
        yield from Scripted(script=said)._stream(messages)


BOUND = Echo().bind(tools=[], response_format={}, temperature=0.1, max_tokens=1, user="me")


@pytest.mark.parametrize(
    "model",
    [
        BOUND,
        BOUND.with_retry(),
        Scripted(script=lambda *_, **__: 1 / 0).with_fallbacks([BOUND]),
        Echo().configurable_fields(temperature=ConfigurableField("heat")).bind(tools=[], user="me"),
        guarded(inner=BOUND).bind(tool_choice="any", halluguard={"context": "Named."}),
    ],
)
def test_a_sample_has_its_own_settings_and_none_of_the_callers_tools(model):
    (reply,) = LangChainGenerator(model).sample([Prompt.asking("Why?", temperature=0.9, max_tokens=7)])
    assert reply.text == "0.9 7 ['user']"


def test_a_reasoning_model_is_not_given_settings_that_it_refuses():
    model = Echo(profile={"temperature": False, "reasoning_output": True})
    (reply,) = LangChainGenerator(model).sample([Prompt.asking("Why?", temperature=0.9, max_tokens=7)])
    assert reply.text == "0.0 0 []"


def test_a_cache_does_not_make_samples_agree():
    replies = iter(["One.", "Two.", "Three."])
    model = Scripted(script=lambda _: next(replies), cache=InMemoryCache())
    model.invoke([HumanMessage("Why?")])
    samples = LangChainGenerator(model, concurrency=1).sample([Prompt.asking("Why?")] * 2)
    assert [sample.text for sample in samples] == ["Two.", "Three."]


@pytest.mark.parametrize("arguments", [{"model": "gpt-4o"}, {"model": Scripted(), "concurrency": 0}])
def test_wrong_arguments_are_refused(arguments):
    with pytest.raises(HalluguardError):
        LangChainGenerator(**arguments)
