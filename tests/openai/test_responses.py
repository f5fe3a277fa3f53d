"""The Responses API, through the sync and async wrappers and through the proxy."""

import json

import openai
import pytest
from openai.types.responses import Response

from halluguard import Guard, InputError, ModelError
from halluguard.detectors import Score
from halluguard.policy import FALLBACK
from halluguard.testing import ScriptedDetector
from tests.openai.test_chat import BAD, GOOD, LAST, REFUND, SYSTEM, Order, both_modes, every_way, guard
from tests.openai.upstream import MODEL, Raw, Upstream, connected
from tests.providers import Says

ASK = {"model": MODEL, "instructions": SYSTEM["content"], "input": "What are the terms?"}
LOGPROBS = ["message.output_text.logprobs"]


def ask(client, streams, **request):
    """The response. In a stream, every event that repeats the text must agree with the deltas."""
    if not streams:
        return client.responses.create(**ASK | request)
    with client.responses.stream(**ASK | request) as stream:
        events, response = list(stream), stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    for place, item in enumerate(response.output):
        own = [event for event in events if getattr(event, "output_index", None) == place]
        assert (own[0].type, own[-1].type) == ("response.output_item.added", "response.output_item.done")
        if item.type == "message":
            text = "".join(event.delta for event in own if event.type == "response.output_text.delta")
            assert text == own[-3].text == own[-2].part.text == own[-1].item.content[0].text
            assert text == item.content[0].text
            cited = [event for event in own if event.type.endswith("annotation.added")]
            assert len(cited) == len(item.content[0].annotations)
    return response


@every_way
@both_modes
def test_items_keep_their_ids_and_citations_and_the_next_turn_is_accepted(way, streams):
    says = Says(BAD, GOOD, LAST, thinks=True, preamble="One moment, ZEBRA.", cites=True)
    with connected(way, guard(), says, Says(LAST)) as (client, server):
        response = ask(client, streams)
        assert isinstance(response, Response)
        assert [item.id for item in response.output] == ["rs_1", "msg_1a", "msg_1b"]
        assert (response.output_text, response.usage.total_tokens) == (f"{GOOD} {LAST}", 12)
        part = response.output[-1].content[0]
        cited = {each.title: part.text[each.start_index : each.end_index] for each in part.annotations}
        assert cited == {"source 1": GOOD, "source 2": LAST}
        assert not response.halluguard["ok"]
        assert "ZEBRA" not in repr(response)
        history = [
            {"role": "user", "content": "Terms?"},
            *response.output,
            {"role": "user", "content": "So?"},
        ]
        assert ask(client, streams, input=history).halluguard["ok"]
    assert not server.refused


@both_modes
@pytest.mark.parametrize(
    ("on_flag", "sentences"),
    [("drop", [BAD]), ("block", [GOOD, BAD]), ("mark", [GOOD, BAD]), ("drop", [BAD, "Thanks!"])],
)
def test_what_the_guard_adds_is_inside_the_message(streams, on_flag, sentences):
    made = guard(on_flag=on_flag)
    with connected("sync", made, Says(*sentences)) as (client, _):
        response = ask(client, streams)
    assert response.output_text == made.check(" ".join(sentences), messages=[SYSTEM]).text
    assert on_flag == "mark" or FALLBACK in response.output_text


@every_way
def test_a_correct_response_is_unchanged_but_for_its_report(way):
    says = Says(GOOD, LAST, thinks=True, cites=True)
    with connected(way, guard(), says) as (client, _), Upstream(says) as other:
        response = client.responses.create(**ASK, include=LOGPROBS)
        plain = openai.OpenAI(base_url=other.base, api_key="k").responses.create(**ASK, include=LOGPROBS)
    assert response.to_dict() == plain.to_dict() | {"halluguard": response.halluguard}


@every_way
@both_modes
def test_what_the_providers_tools_found_is_evidence(way, streams):
    def is_found(sentence, evidence):
        return float(not any(sentence.text in passage.text for passage in evidence.passages))

    says = Says("Sofas ship flat.", BAD, found="Sofas ship flat.")
    with connected(way, Guard(detector=ScriptedDetector(is_found)), says) as (client, server):
        response = ask(client, streams, tools=[{"type": "file_search", "vector_store_ids": ["v"]}])
    assert response.output_text == "Sofas ship flat."
    assert server.requests[0]["include"] == ["file_search_call.results"]
    assert response.output[0].results is None  # the caller did not ask for them


@every_way
@both_modes
@pytest.mark.parametrize(("order", "ok"), [("A-1001", True), ("B-7734", False)])
def test_a_tool_call_is_reported_and_left_as_it_is(way, streams, order, ok):
    tools = [{"type": "function", "name": "refund", "parameters": REFUND}]
    with connected(way, guard(), Says(preamble=GOOD, call=("refund", {"order": order}))) as (client, _):
        response = ask(client, streams, tools=tools)
    assert (response.output_text, json.loads(response.output[-1].arguments)) == (GOOD, {"order": order})
    assert response.halluguard["ok"] is ok


@every_way
@both_modes
def test_parsed_output_holds_only_checked_values(way, streams):
    with connected(way, guard(), Says(json.dumps({"order_id": "A-1001", "courier": "ZEBRA-4471"}))) as (
        client,
        _,
    ):
        response = (
            ask(client, True, text_format=Order, include=LOGPROBS)
            if streams
            else client.responses.parse(**ASK, text_format=Order, include=LOGPROBS)
        )
    assert response.output_parsed == Order(order_id="A-1001", courier=None)
    assert "ZEBRA" not in repr(response)


@every_way
def test_the_requests_own_model_reviews_and_nothing_of_that_is_stored(way):
    detector = ScriptedDetector({GOOD: 0.9, "ZEBRA": Score(0.0, doubt=True)})
    detector.review_threshold = 0.2
    with connected(way, Guard(detector=detector), Says(GOOD, BAD)) as (client, server):
        assert ask(client, True).output_text == GOOD
    assert {(each["store"], "instructions" in each) for each in server.reviews} == {(False, False)}


@every_way
@pytest.mark.parametrize("lists_whole_history", [True, False])
def test_stored_turns_are_evidence(way, lists_whole_history):
    server, made, previous = Upstream(Says(call=("find", {})), Says(GOOD)), guard(), openai.omit
    server.lists_whole_history = lists_whole_history
    turns = [
        [{"role": "developer", "content": "Sofas ship flat."}, {"role": "user", "content": "Terms?"}],
        [{"type": "function_call_output", "call_id": "call_1", "output": "Beds ship whole."}],
        "And sofas?",
    ]
    with connected(way, made, upstream=server) as (client, _):
        for turn in turns:
            previous = client.responses.create(model=MODEL, input=turn, previous_response_id=previous).id
    evidence = made.detector.evidence[-1]
    assert "include%5B%5D=file_search_call.results" in server.seen[1][0]
    for fact in ("Sofas ship flat.", "Beds ship whole."):
        assert sum(fact in passage.text for passage in evidence.passages) == 1
    assert evidence.prompt.index("Terms?") < evidence.prompt.index("And sofas?")


def test_stored_turns_that_cannot_be_had_are_noted():
    with connected("sync", guard(), Says(GOOD)) as (client, server):
        response = ask(client, False, conversation="conv/1")
    assert server.seen[0][0].startswith("/v1/conversations/conv%2F1/items?")
    assert "Earlier turns" in response.halluguard["notes"][0]


def test_a_stream_with_no_places_is_read_by_its_ids():
    """As llama.cpp writes it."""
    item = {"type": "message", "id": "m", "role": "assistant", "content": []}
    done = item | {"content": [{"type": "output_text", "text": f"{GOOD} {BAD}"}]}
    events = [
        {"type": "response.output_item.added", "item": item},
        {"type": "response.output_text.delta", "item_id": "m", "delta": f"{GOOD} {BAD}"},
        {"type": "response.of_its_own.delta", "item_id": "m", "delta": BAD},
        {"type": "response.output_item.done", "item": done},
        {"type": "response.completed", "response": {"id": "r", "output": [done]}},
    ]
    with connected("sync", guard(), Raw(events), Raw(events[:2])) as (client, _):
        seen = list(client.responses.create(**ASK, stream=True))
        assert seen[1].delta == seen[-1].response.output_text == GOOD
        assert "ZEBRA" not in repr(seen)
        with pytest.raises(ModelError, match="ended before"):
            list(client.responses.create(**ASK, stream=True))


def needs_evidence():
    def risk(sentence, evidence):
        return 0.0 if any(sentence.text in passage.text for passage in evidence.passages) else 1.0

    return Guard(detector=ScriptedDetector(risk))


def stored(*sentences, **fields):
    part = {"type": "output_text", "text": " ".join(sentences), "annotations": []}
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}]
    return {"id": "r", "model": MODEL, "status": "completed", "output": output * bool(sentences), **fields}


def storing(**replies):
    """A mock whose answer to GET is chosen by the last segment of the path."""
    server = Upstream(Raw(stored(status="queued")), Raw(stored(GOOD, BAD, status="cancelled")))
    server.stored = lambda path: Raw(replies["events" if "stream=true" in path else last_segment(path)])
    return server


def last_segment(path):
    return path.partition("?")[0].rpartition("/")[2]


INPUT = {"data": [{"type": "message", "role": "developer", "content": GOOD}]}


@every_way
def test_a_background_response_is_checked_when_it_is_fetched_or_cancelled(way):
    server = storing(r=stored(GOOD, BAD, LAST, instructions=LAST), input_items=INPUT)
    with connected(way, needs_evidence(), upstream=server) as (client, _):
        queued = client.responses.create(**ASK, background=True)
        assert (queued.status, queued.model_extra) == ("queued", {})
        done = client.responses.retrieve("r")
        assert (done.output_text, done.halluguard["ok"]) == (f"{GOOD} {LAST}", False)
        assert client.responses.cancel("r").output_text == GOOD
        assert BAD in client.responses.retrieve("r", extra_query={"halluguard": '{"skip": true}'}).output_text
        with pytest.raises((InputError, openai.BadRequestError), match="JSON object"):
            client.responses.retrieve("r", extra_query={"halluguard": {"skip": True}})
    assert "halluguard" not in str([path for path, _ in server.seen])


@every_way
def test_a_stored_stream_is_checked_from_its_start(way):
    events = [{"type": "response.completed", "response": stored(GOOD, BAD)}]
    server = storing(r=stored(status="in_progress"), input_items=INPUT, events=events)
    with connected(way, needs_evidence(), upstream=server) as (client, _):
        assert list(client.responses.retrieve("r", stream=True))[-1].response.output_text == GOOD
        with pytest.raises((InputError, openai.BadRequestError), match="starting_after"):
            client.responses.retrieve("r", stream=True, starting_after=3)


@every_way
def test_a_stored_chat_completion_is_checked(way):
    message = {"role": "assistant", "content": f"{GOOD} {BAD}"}
    server = storing(c={"id": "c", "choices": [{"index": 0, "message": message}]}, messages=INPUT)
    with connected(way, needs_evidence(), upstream=server) as (client, _):
        assert client.chat.completions.retrieve("c").choices[0].message.content == GOOD
        server.script = [Raw({"id": "c", "choices": [{"index": 0, "message": message}]})]
        assert client.chat.completions.update("c", metadata={"a": "b"}).choices[0].message.content == GOOD
    assert server.requests == [{"metadata": {"a": "b"}}]


@every_way
def test_each_listed_completion_is_checked_against_its_own_messages(way):
    choices = [{"index": 0, "message": {"role": "assistant", "content": f"{GOOD} {BAD}"}}]
    pages = {
        "/v1/chat/completions": {"data": [{"id": "a", "choices": choices}], "has_more": True},
        "/v1/chat/completions?after=a": {"data": [{"id": "b", "choices": choices}], "has_more": False},
    }
    server = Upstream()
    server.stored = lambda path: Raw(pages.get(path) or (INPUT if "/a/messages" in path else {"data": []}))
    with connected(way, needs_evidence(), upstream=server) as (client, _):
        if way == "async":
            listed = client._wait(gathered(client.target.chat.completions.list()))
        else:
            listed = list(client.chat.completions.list())
    assert [each.choices[0].message.content for each in listed] == [GOOD, FALLBACK]
    assert [each.halluguard["ok"] for each in listed] == [False, False]


async def gathered(items):
    return [item async for item in items]


def test_a_stored_prompt_is_evidence_and_names_the_reviewer():
    def is_found(sentence, evidence):
        return 0.3 if any(sentence.text in passage.text for passage in evidence.passages) else 1.0

    detector = ScriptedDetector(is_found)
    detector.review_threshold = 0.2
    message = {"type": "message", "content": [{"type": "output_text", "text": GOOD}]}
    stored = [{"type": "message", "role": "developer", "content": [{"type": "input_text", "text": GOOD}]}]
    reply = Raw({"model": MODEL, "instructions": stored, "output": [message]})
    with connected("sync", Guard(detector=detector), reply) as (client, server):
        response = client.responses.create(input="Hi.", prompt={"id": "p", "variables": {"q": "Terms?"}})
    (verdict,) = response.halluguard["sentences"]
    assert (verdict["risk"], verdict["reviewed"], server.reviews[-1]["model"]) == (0.3, True, MODEL)
