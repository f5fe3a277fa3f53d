"""Chat Completions, through the sync and async wrappers and through the proxy."""

import json
import random
from itertools import pairwise

import httpx
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import BaseModel

from halluguard import Guard, HallucinationError, InputError, ModelError
from halluguard.detectors import Call, Detector, Score, Scorer
from halluguard.models.generators import OpenAIGenerator, Prompt
from halluguard.openai import guarded
from halluguard.openai.pieces import joined_calls
from halluguard.testing import ScriptedDetector
from tests.openai.upstream import MODEL, WAYS, Raw, Upstream, chunk, connected
from tests.providers import Says
from tests.waiting import PATIENCE

GOOD, BAD, LAST = "Returns take 30 days.", "Sofas cost ZEBRA dollars.", "Delivery is free."
SYSTEM = {"role": "system", "content": f"{GOOD} {LAST} Order A-1001 cost $129."}
ASK = {"model": MODEL, "messages": [SYSTEM, {"role": "user", "content": "What are the terms?"}]}
REFUND = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": REFUND, "strict": True}}]

every_way = pytest.mark.parametrize("way", WAYS)
both_modes = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])


def guard(**settings):
    return Guard(detector=ScriptedDetector("ZEBRA"), **settings)


def ask(client, streams, **request):
    """The completion, as the SDK assembles it, and its report."""
    if not streams:
        completion = client.chat.completions.create(**ASK | request)
        return completion, completion.model_extra.get("halluguard")
    with client.chat.completions.stream(**ASK | request) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        return stream.get_final_completion(), chunks[-1].model_extra.get("halluguard")


@every_way
@both_modes
def test_a_sentence_is_withheld_and_the_next_turn_is_accepted(way, streams):
    with connected(way, guard(), Says(GOOD, BAD, LAST), Says(LAST)) as (client, server):
        completion, report = ask(client, streams)
        assert isinstance(completion, ChatCompletion)
        message = completion.choices[0].message
        assert (message.role, message.content) == ("assistant", f"{GOOD} {LAST}")
        assert (completion.id, completion.choices[0].finish_reason) == ("chatcmpl-1", "stop")
        assert completion.usage.total_tokens == 12
        assert [s["action"] for s in report["sentences"]] == ["keep", "drop", "keep"]
        history = [*ASK["messages"], message, {"role": "user", "content": "And delivery?"}]
        assert ask(client, streams, messages=history)[1]["ok"]
    assert not server.refused


@every_way
def test_a_correct_reply_is_unchanged_but_for_its_report(way):
    with connected(way, guard(), Says(GOOD, LAST)) as (client, server):
        request = ASK | {"logprobs": True, "extra_body": {"top_k": 3}}
        reply = client.chat.completions.create(**request)
        plain = openai.OpenAI(base_url=server.base, api_key="k").chat.completions.create(**request)
    assert reply.to_dict() == plain.to_dict() | {"id": reply.id, "halluguard": reply.halluguard}
    assert reply._request_id == "req-1"
    assert server.requests[0] == server.requests[1]


@every_way
def test_a_correct_stream_keeps_its_logprobs_and_its_usage_chunk(way):
    with connected(way, guard(), Says(GOOD, LAST)) as (client, _):
        chunks = list(client.chat.completions.create(**ASK, stream=True, logprobs=True))
    assert {type(each) for each in chunks} == {ChatCompletionChunk}
    choices = [choice for each in chunks for choice in each.choices]
    assert "".join(t.token for c in choices if c.logprobs for t in c.logprobs.content) == f"{GOOD} {LAST}"
    assert (chunks[-1].choices, chunks[-1].usage.total_tokens, chunks[-1].halluguard["ok"]) == ([], 12, True)


@every_way
@both_modes
def test_each_choice_is_checked_alone(way, streams):
    texts = [f"{GOOD} {LAST}", f"{BAD} {LAST}"]
    if streams:
        pieces = [(n, text[at : at + 9]) for at in range(0, 60, 9) for n, text in enumerate(texts)]
        choices = [{"index": n, "delta": {"content": piece}} for n, piece in pieces]
        choices += [{"index": n, "delta": {}, "finish_reason": "stop"} for n in (1, 0)]
        data = [chunk({}) | {"choices": [choice]} for choice in choices]
    else:
        choices = [{"index": n, "message": {"content": text}} for n, text in enumerate(texts)]
        data = {"id": "c", "choices": choices, "everything": texts}
    with connected(way, guard(), Raw(data)) as (client, _):
        completion, _ = ask(client, streams, n=2)
    assert [choice.message.content for choice in completion.choices] == [texts[0], LAST]
    assert "ZEBRA" not in repr(completion)
    assert streams or [choice.halluguard["ok"] for choice in completion.choices] == [True, False]


@every_way
@both_modes
@pytest.mark.parametrize(("order", "ok"), [("A-1001", True), ("B-7734", False)])
def test_a_tool_call_is_reported_and_left_as_it_is(way, streams, order, ok):
    with connected(way, guard(), Says(call=("refund", {"order": order}))) as (client, _):
        completion, report = ask(client, streams, tools=TOOLS)
    (call,), message = completion.choices[0].message.tool_calls, completion.choices[0].message
    assert (call.id, json.loads(call.function.arguments)) == ("call_1", {"order": order})
    assert not message.content
    assert report["ok"] is ok
    assert "/order" in [verdict["path"] for verdict in report["sentences"]]


def test_calls_are_joined_however_a_server_numbers_them():
    def piece(arguments, name=None, **fields):
        return {"function": {"name": name, "arguments": arguments}, **fields}

    interleaved = [piece("{", "a", index=0, id="1"), piece("", "b", index=1, id="2"), piece("}", index=0)]
    same_index = [piece("{", "a", index=0, id="1"), piece("}", index=0), piece("{}", "b", index=0, id="2")]
    for pieces in (interleaved, same_index, [piece("{}", "a", id=""), piece("{}", "b", id="")]):
        assert [(call.name, call.arguments) for call in joined_calls(pieces)] == [("a", "{}"), ("b", "{}")]


class Order(BaseModel):
    order_id: str
    courier: str | None


@every_way
@both_modes
def test_parsed_output_holds_only_checked_values(way, streams):
    says = Says(json.dumps({"order_id": "A-1001", "courier": "ZEBRA-4471"}))
    with connected(way, guard(), says) as (client, _):
        if streams:
            completion, _ = ask(client, True, response_format=Order, logprobs=True)
        else:
            completion = client.chat.completions.parse(**ASK, response_format=Order, logprobs=True)
            assert not completion.halluguard["ok"]
    assert completion.choices[0].message.parsed == Order(order_id="A-1001", courier=None)
    assert "ZEBRA" not in repr(completion)


@every_way
def test_a_required_field_that_fails_is_an_error(way):
    error = openai.UnprocessableEntityError if way == "proxy" else HallucinationError
    says = Says(json.dumps({"order_id": "ZEBRA-4471", "courier": None}))
    with connected(way, guard(), says) as (client, _), pytest.raises(error, match="/order") as raised:
        client.chat.completions.parse(**ASK, response_format=Order)
    assert "ZEBRA" not in str(raised.value)


@every_way
@both_modes
def test_the_requests_own_model_reviews(way, streams):
    detector = ScriptedDetector({GOOD: 0.9, "ZEBRA": Score(0.0, doubt=True)})
    detector.review_threshold = 0.2
    request = {"tools": TOOLS, "max_tokens": 40, "user": "u", "extra_headers": {"Idempotency-Key": "1"}}
    with connected(way, Guard(detector=detector), Says(GOOD, BAD)) as (client, server):
        completion, report = ask(client, streams, **request)
    assert completion.choices[0].message.content == GOOD
    assert [s["reviewed"] for s in report["sentences"]] == [True, True]
    assert completion.usage.total_tokens == 12
    assert {(each["model"], each["user"]) for each in server.reviews} == {(MODEL, "u")}
    assert not any("tools" in each or each.get("max_tokens") == 40 for each in server.reviews)
    assert {headers["authorization"] for _, headers in server.seen} == {"Bearer sk-client"}
    assert [headers["idempotency-key"] for _, headers in server.seen].count("1") == 1


class Probing(Detector, Scorer):
    name, threshold = "probing", 0.5

    def with_generator(self, generator):
        self.model = generator
        return self

    def start(self, evidence):
        return self

    def score(self, sentences):
        for _ in range(2):
            yield [Call(self.model.sample, Prompt.asking("Why?", max_tokens=300))]
        return [Score(0.0) for _ in sentences]


@every_way
def test_our_limit_on_tokens_goes_by_the_name_that_the_server_takes(way):
    with connected(way, Guard(detector=Probing()), Says(GOOD)) as (client, server):
        assert ask(client, False, model="a-deployment-that-reasons")[1]["ok"]
    assert [body.get("max_completion_tokens") for body in server.requests] == [None, 300, 300]
    assert len(server.refused) == 1


@every_way
def test_a_model_that_refuses_our_settings_still_reviews(way):
    detector = ScriptedDetector({GOOD: 0.9})
    detector.review_threshold = 0.2
    with connected(way, Guard(detector=detector), Says(GOOD)) as (client, _):
        assert ask(client, False, model="a-deployment-that-reasons")[1]["ok"]


@every_way
@both_modes
def test_repair_asks_the_model_again(way, streams):
    script = Says(GOOD, BAD), Says(" Sofas cost $129.")
    with connected(way, guard(on_flag="repair"), *script) as (client, server):
        completion, _ = ask(client, streams)
    assert completion.choices[0].message.content == f"{GOOD} Sofas cost $129."
    assert (completion.id, completion.choices[0].finish_reason) == ("chatcmpl-1", "stop")
    assert GOOD in server.requests[-1]["messages"][-2]["content"]


@every_way
def test_a_request_has_settings_of_its_own(way):
    def answer(**settings):
        return ask(client, False, extra_body={"halluguard": settings})[0].choices[0].message.content

    made = guard()
    with connected(way, made, Says(GOOD, BAD)) as (client, server):
        assert answer(skip=True) == answer(on_flag="report") == f"{GOOD} {BAD}"
        assert answer(on_flag="block", fallback="No.") == "No."
        assert answer(context=["Only this."], prompt="Why?", reviewer=False) == GOOD
        assert [passage.text for passage in made.detector.evidence[-1].passages] == ["Only this."]
        error = openai.BadRequestError if way == "proxy" else InputError
        for bad in ({"contxt": []}, {"reviewer": "a/model"}, {"threshold": 2}, {"context": 7}):
            with pytest.raises(error, match="|".join([*bad, "halluguard"])):
                answer(**bad)
        with pytest.raises(error, match="Speech"):
            ask(client, False, modalities=["text", "audio"])
    assert [each.keys() for each in server.requests] == [ASK.keys()] * 4


@every_way
@both_modes
def test_raise_stops_the_answer(way, streams):
    error = openai.APIError if way == "proxy" else HallucinationError
    with (
        connected(way, guard(on_flag="raise"), Says(GOOD, BAD)) as (client, _),
        pytest.raises(error) as raised,
    ):
        ask(client, streams)
    assert "did not pass" in str(raised.value)
    assert "ZEBRA" not in str(raised.value) + str(getattr(raised.value, "body", ""))


@every_way
@both_modes
def test_the_upstreams_error_is_kept(way, streams):
    refusal = Raw({"error": {"message": "Slow down.", "code": "rate"}}, 429, {"retry-after": "7"})
    with connected(way, guard(), refusal) as (client, _), pytest.raises(openai.RateLimitError) as raised:
        ask(client, streams)
    assert (raised.value.code, raised.value.response.headers["retry-after"]) == ("rate", "7")


@every_way
def test_an_error_in_a_stream_shows_no_half_sentence(way):
    events = [chunk({"content": f"{GOOD} Sofas cost"}), {"error": {"message": "Out of memory."}}]
    with connected(way, guard(), Raw(events)) as (client, _), pytest.raises(openai.APIError, match="memory"):
        for each in client.chat.completions.create(**ASK, stream=True):
            assert "Sofas" not in repr(each)


@every_way
def test_a_reply_of_another_form_is_not_handed_on(way):
    error = openai.InternalServerError if way == "proxy" else ModelError
    with connected(way, guard(), Raw({"answer": BAD})) as (client, _), pytest.raises(error, match="base URL"):
        ask(client, False)


@every_way
@pytest.mark.parametrize("read", [0, 1])
def test_leaving_a_stream_closes_the_models(way, read):
    endless = Raw([chunk({"content": f"{GOOD} {LAST} And"})], stalls=True)
    with connected(way, guard(), endless) as (client, server):
        with client.chat.completions.create(**ASK, stream=True) as stream:
            assert not read or next(iter(stream)).choices[0].delta.content.startswith(GOOD)
        assert server.left.wait(PATIENCE)


@both_modes
def test_reasoning_refusals_and_citations_keep_their_places(streams):
    def cited(start, text):
        span = {"start_index": start, "end_index": start + len(text), "url": "urn:terms", "title": "Terms"}
        return {"type": "url_citation", "url_citation": span}

    annotations = [cited(0, BAD), cited(len(BAD) + 1, LAST)]
    message = {"reasoning_content": "Hm.", "content": f"{BAD} {LAST}", "annotations": annotations}
    data = [chunk(message, "stop")] if streams else {"choices": [{"message": message}], "citations": ["a"]}
    refusal = (
        [chunk({"refusal": "No."}, "stop")] if streams else {"choices": [{"message": {"refusal": "No."}}]}
    )
    with connected("sync", guard(), Raw(data), Raw(refusal)) as (client, _):
        completion, _ = ask(client, streams)
        assert ask(client, streams)[0].choices[0].message.refusal == "No."
    message = completion.choices[0].message.to_dict()
    assert (message["reasoning_content"], message["content"]) == ("Hm.", LAST)
    assert message["annotations"] == [cited(0, LAST)]
    assert streams or completion.citations == ["a"]


def test_any_cutting_of_a_stream_gives_the_same_text():
    text, rng = f"{GOOD} {BAD}\n\n- Café 😀 is open.\n- {BAD}\n\n{LAST}", random.Random(0)

    def cut(_):
        edges = [0, *sorted(rng.sample(range(1, len(text)), rng.randint(0, 30))), len(text)]
        return Raw([chunk({"content": text[a:b]}) for a, b in pairwise(edges)])

    expected = guard().check(text, messages=ASK["messages"]).text
    with connected("sync", guard(), cut) as (client, _):
        assert {ask(client, True)[0].choices[0].message.content for _ in range(15)} == {expected}


def test_the_client_is_the_sdks_own():
    reports = []
    with Upstream(Says(GOOD, BAD)) as server:
        plain = openai.AzureOpenAI(azure_endpoint=server.url, api_key="k", api_version="2025")
        client = guarded(guarded(plain, guard(on_flag="raise")), guard=guard(), on_report=reports.append)
        assert isinstance(client, openai.AzureOpenAI)
        raw = client.with_options(timeout=PATIENCE).chat.completions.with_raw_response.create(**ASK)
        assert (raw.parse().choices[0].message.content, raw.headers["x-request-id"]) == (GOOD, "req-1")
        assert server.seen[0][0] == f"/openai/deployments/{MODEL}/chat/completions?api-version=2025"
        assert [report.answer for report in reports] == [f"{GOOD} {BAD}"]
        for other in (plain, client.unguarded):
            assert BAD in other.chat.completions.create(**ASK).choices[0].message.content
    with pytest.raises(InputError, match="OpenAI"):
        guarded("sk-key")


def test_as_a_generator_it_is_not_guarded_twice():
    with connected("sync", guard(), Says(GOOD, BAD)) as (client, _):
        stream = guard(on_flag="report").generate(ASK["messages"], generator=OpenAIGenerator(client, MODEL))
        assert "".join(stream) == f"{GOOD} {BAD}"


@both_modes
def test_logprobs_that_only_the_detector_needs_are_not_handed_on(streams):
    detector = ScriptedDetector(lambda sentence, _: float(not sentence.tokens))
    detector.needs_logprobs = True
    with connected("sync", Guard(detector=detector), Says(GOOD)) as (client, _):
        completion, report = ask(client, streams)
        response = client.responses.create(model=MODEL, input=ASK["messages"])
    assert (report["ok"], completion.choices[0].logprobs) == (True, None)
    assert (response.halluguard["ok"], response.output[0].content[0].logprobs) == (True, [])


@both_modes
def test_a_client_with_its_own_httpx_client_is_guarded(streams):
    with Upstream(Says(GOOD, BAD)) as server, httpx.Client(trust_env=False) as http:
        client = guarded(openai.OpenAI(base_url=server.base, api_key="k", http_client=http), guard())
        assert ask(client, streams)[0].choices[0].message.content == GOOD


@pytest.mark.parametrize("way", ["sync", "async"])
def test_the_final_completion_of_a_stream_has_the_report(way):
    with connected(way, guard(), Says(GOOD, BAD)) as (client, server):
        completion, report = ask(client, True, stream_options={"include_usage": True})
        assert completion.halluguard == report
        assert [choice.halluguard["ok"] for choice in ask(client, True, n=2)[0].choices] == [False, False]
    assert "Guarded" not in server.seen[0][1]["user-agent"]


@every_way
@pytest.mark.parametrize(
    "bad", [{"messages": [{"role": "?"}]}, {"extra_body": {"halluguard": {"prompt": 5}}}]
)
def test_what_cannot_be_checked_costs_no_call(way, bad):
    with connected(way, guard(), Says(GOOD)) as (client, server):
        with pytest.raises((InputError, openai.BadRequestError)):
            client.chat.completions.create(**ASK | bad)
        assert not server.seen
