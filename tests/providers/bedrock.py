"""Amazon Bedrock's Converse API, in front of a Claude model. Give the client made-up keys and a region."""

import json
import struct
import zlib

from tests.providers.server import THOUGHT, Provider, as_json, require, words

_REASONING = {"text": THOUGHT, "signature": "signed"}


class Bedrock(Provider):
    def error(self, message):
        return {"__type": "ValidationException", "message": message}

    def check(self, path, body):
        settings = body.get("inferenceConfig", {})
        if thinking := body.get("additionalModelRequestFields", {}).get("thinking"):
            require(
                settings.get("temperature", 1) == 1, "`temperature` may only be 1 when thinking is enabled."
            )
            require(settings.get("maxTokens", 4096) > thinking["budget_tokens"], "`max_tokens` is too small.")
        waiting = set()
        for turn, message in enumerate(body["messages"]):
            blocks = message["content"]
            require(message["role"] == ("user", "assistant")[turn % 2], "The roles must alternate.")
            require(blocks, "The content field in the Message object is empty.")
            require(_ids(blocks, "toolResult") == waiting, "Expected toolResult blocks for the toolUse ids.")
            waiting = _ids(blocks, "toolUse")
            require(not waiting or "toolConfig" in body, "The toolConfig field must be defined.")
            require(
                not (thinking and waiting) or "reasoningContent" in blocks[0], "Expected `thinking` first."
            )
            for block in blocks:
                require(block.get("text") != "", "The text field in the ContentBlock object is blank.")
                if "reasoningContent" in block:
                    require(block["reasoningContent"]["reasoningText"] == _REASONING, "Bad signature.")
        require(not waiting, "Expected toolResult blocks for the toolUse ids.")

    def answer(self, path, body, says):
        blocks = list(_blocks(says, len(self.requests)))
        ending = {"stopReason": "tool_use" if says.call else "end_turn"}
        counts = {
            "usage": {"inputTokens": 7, "outputTokens": 5, "totalTokens": 12},
            "metrics": {"latencyMs": 1},
        }
        if not path.endswith("converse-stream"):
            return as_json(
                {"output": {"message": {"role": "assistant", "content": blocks}}, **ending, **counts}
            )
        events = [("messageStart", {"role": "assistant"})]
        for index, block in enumerate(blocks):
            events += ((name, {**data, "contentBlockIndex": index}) for name, data in _block_events(block))
        events += [("messageStop", ending), ("metadata", counts)]
        return "application/vnd.amazon.eventstream", b"".join(_frame(*event) for event in events)


def _ids(blocks, kind):
    return {block[kind]["toolUseId"] for block in blocks if kind in block}


def _blocks(says, number):
    if says.thinks:
        yield {"reasoningContent": {"reasoningText": _REASONING}}
    if says.preamble:
        yield {"text": says.preamble + " " * bool(says.text)}
    for n, start, end in says.spans():
        place = {"documentChar": {"documentIndex": 0, "start": 0, "end": 8}}
        cited = {"title": f"source {n}", "sourceContent": [{"text": "Terms."}], "location": place}
        text = " " * bool(n) + says.text[start:end]
        yield {"citationsContent": {"content": [{"text": text}], "citations": [cited]}}
    if says.text and not says.cites:
        yield {"text": says.text}
    if says.call:
        yield {"toolUse": {"toolUseId": f"tooluse_{number}", "name": says.call[0], "input": says.call[1]}}


def _block_events(block):
    match block:
        case {"text": text}:
            deltas = [{"text": word} for word in words(text)]
        case {"citationsContent": {"content": [{"text": text}], "citations": [cited]}}:
            deltas = [*({"text": word} for word in words(text)), {"citation": cited}]
        case {"toolUse": {"input": arguments, **call}}:
            yield "contentBlockStart", {"start": {"toolUse": call}}
            deltas = [{"toolUse": {"input": piece}} for piece in words(json.dumps(arguments))]
        case _:
            deltas = [{"reasoningContent": {name: value}} for name, value in _REASONING.items()]
    yield from (("contentBlockDelta", {"delta": delta}) for delta in deltas)
    yield "contentBlockStop", {}


def _frame(name, data):
    """One message of AWS's event stream: two lengths, their checksum, headers, the payload and a checksum."""
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps(data).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))
