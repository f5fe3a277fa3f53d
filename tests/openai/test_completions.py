"""The legacy Completions API, through the sync and async wrappers and through the proxy."""

import openai
import pytest

from halluguard import Guard, InputError
from halluguard.testing import ScriptedDetector
from tests.openai.test_chat import BAD, GOOD, both_modes, every_way, guard
from tests.openai.upstream import MODEL, Raw, connected

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the SDK says so of this API

ASK = {"model": MODEL, "prompt": [f"Context: {GOOD}\nQuestion: How long do returns take?\nAnswer:"]}


def completing(*texts):
    def choice(text, finish):
        return {"index": 0, "text": text, "finish_reason": finish, "logprobs": {"tokens": [text]}}

    def reply(body):
        head = {"id": "c", "object": "text_completion", "model": MODEL}
        if not body.get("stream"):
            return Raw(head | {"choices": [choice("".join(texts), "stop")]})
        return Raw([head | {"choices": [choice(t, "stop" if t == texts[-1] else None)]} for t in texts])

    return reply


def ask(client, streams, **request):
    reply = client.completions.create(**ASK | request, stream=streams)
    return list(reply) if streams else [reply]


@every_way
@both_modes
def test_a_sentence_is_withheld_from_the_text_and_its_tokens(way, streams):
    with connected(way, guard(), completing(GOOD, f" {BAD}"), completing(GOOD)) as (client, _):
        changed, whole = ask(client, streams, logprobs=0), ask(client, streams, logprobs=0)
    assert "".join(chunk.choices[0].text for chunk in changed) == GOOD
    assert (changed[-1].choices[0].finish_reason, changed[-1].halluguard["ok"]) == ("stop", False)
    assert "ZEBRA" not in repr(changed)
    assert not any(chunk.choices[0].model_extra for chunk in changed)
    assert [c.choices[0].logprobs.tokens for c in whole if c.choices[0].logprobs] == [[GOOD]]


def test_the_prompt_is_evidence_and_the_model_rewrites():
    def risk(sentence, evidence):
        return 0.0 if any(sentence.text in passage.text for passage in evidence.passages) else 1.0

    repairing = Guard(detector=ScriptedDetector(risk), on_flag="repair")
    with connected("sync", repairing, completing(GOOD, f" {BAD}"), completing("No.")) as (client, server):
        assert ask(client, False)[0].choices[0].text == GOOD
    assert all(isinstance(request["prompt"], str) for request in server.requests[1:])


@pytest.mark.parametrize("request_", [{"prompt": ["a", "b"]}, {"prompt": [1, 2]}, {"echo": True}])
def test_what_has_no_one_prompt_is_refused(request_):
    with connected("sync", guard(), completing(BAD)) as (client, server):
        with pytest.raises((InputError, openai.BadRequestError), match="skip"):
            ask(client, False, **request_)
        assert not server.seen
        assert (
            ask(client, False, **request_, extra_body={"halluguard": {"skip": True}})[0].choices[0].text
            == BAD
        )
