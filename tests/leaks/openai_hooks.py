"""The OpenAI wrapper and the proxy. Every request asks for log-probabilities, and a chat for two choices."""

from functools import partial
from types import SimpleNamespace

from halluguard.review.request import INSTRUCTIONS
from tests.leaks.table import EVIDENCE, QUESTION, Hook, Seen
from tests.openai.upstream import MODEL, Upstream, connected
from tests.providers import Says

MESSAGES = [{"role": "system", "content": EVIDENCE}, {"role": "user", "content": QUESTION}]
CHAT = {"model": MODEL, "messages": MESSAGES, "logprobs": True, "n": 2}
RESPONSE = {"model": MODEL, "input": MESSAGES, "include": ["message.output_text.logprobs"]}


def _chat(client, way):
    completions = client.chat.completions
    if way == "create(stream=True)":
        chunks = list(completions.create(**CHAT, stream=True))
        second = (c.delta.content or "" for chunk in chunks for c in chunk.choices if c.index == 1)
        return Seen(chunks, "".join(second))
    if way == "stream":
        with completions.stream(**CHAT) as stream:
            return Seen(list(stream), stream.get_final_completion().choices[1].message.content)
    if way == "with_raw_response":
        return Seen(completions.with_raw_response.create(**CHAT).text)
    if way == "with_streaming_response":
        with completions.with_streaming_response.create(**CHAT, stream=True) as response:
            return Seen(response.read())
    completion = getattr(completions, way)(**CHAT)
    return Seen(completion.to_dict(), completion.choices[1].message.content)


def _responses(client, way):
    responses = client.responses
    if way == "create(stream=True)":
        events = list(responses.create(**RESPONSE, stream=True))
        return Seen(events, "".join(e.delta for e in events if e.type == "response.output_text.delta"))
    if way == "stream":
        with responses.stream(**RESPONSE) as stream:
            return Seen(list(stream), stream.get_final_response().output_text)
    if way == "with_raw_response":
        return Seen(responses.with_raw_response.create(**RESPONSE).text)
    if way == "with_streaming_response":
        with responses.with_streaming_response.create(**RESPONSE, stream=True) as response:
            return Seen(response.read())
    if way == "retrieve":
        response = responses.retrieve(responses.create(**RESPONSE).id)
    else:
        response = getattr(responses, way)(**RESPONSE)
    return Seen(response.to_dict(), response.output_text)


def _run(consume, connections, way, scene):
    def reply(body):
        return Says(
            scene.reply([str(message["content"]) for message in body.get("messages") or body["input"]])
        )

    seen, reviewer = [], SimpleNamespace(reply=lambda asked: scene.reply([INSTRUCTIONS, asked[0]["content"]]))
    for connection in connections:
        with connected(connection, scene.guard, upstream=Upstream(reply, reviewer=reviewer)) as (client, _):
            seen.append(consume(client, way))
    assert len({each.text for each in seen}) == 1
    return Seen([each.everything for each in seen], seen[0].text)


_WAYS = ("create", "create(stream=True)", "parse", "stream", "with_raw_response", "with_streaming_response")
HOOKS = [
    Hook(f"{name} for {api}", (*_WAYS, *more), (*_WAYS, *more), partial(_run, consume, connections))
    for name, connections in (("guarded", ("sync", "async")), ("--upstream", ("proxy",)))
    for api, consume, more in (("Chat Completions", _chat, ()), ("Responses", _responses, ("retrieve",)))
]
