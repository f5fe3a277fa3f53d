"""Anthropic's Messages API."""

import json

from tests.providers.server import THOUGHT, Provider, as_json, require, sse, words


class Anthropic(Provider):
    def error(self, message):
        return {"type": "error", **super().error(message)}

    def check(self, path, body):
        require(body.get("max_tokens"), "max_tokens: Field required")
        thinking = body.get("thinking") or {"type": "disabled"}
        if thinks := thinking["type"] != "disabled":
            require(body.get("temperature", 1) == 1, "`temperature` may only be 1 when thinking is enabled.")
            require(
                body["max_tokens"] > thinking.get("budget_tokens", 0), "`max_tokens` must exceed the budget."
            )
        if "latest" in body["model"]:
            require("temperature" not in body, "`temperature` is deprecated for this model.")
        waiting = set()
        for message in body["messages"]:
            content = message["content"]
            require(content, "All messages must have non-empty content.")
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            require(
                _ids(blocks, "tool_result") == waiting, "Each `tool_use` needs a `tool_result` right after."
            )
            require(
                _ids(blocks, "server_tool_use") == _ids(blocks, "web_fetch_tool_result"), "Unpaired tool."
            )
            waiting = _ids(blocks, "tool_use")
            require(not (thinks and waiting) or blocks[0]["type"] == "thinking", "Expected `thinking` first.")
            for block in blocks:
                require("index" not in block, "index: Extra inputs are not permitted")
                require(
                    block["type"] != "text" or block.get("text"), "Text content blocks must be non-empty."
                )
                if block["type"] == "thinking":
                    require(
                        (block["thinking"], block.get("signature")) == (THOUGHT, "signed"), "Bad signature."
                    )
        require(not waiting, "Each `tool_use` needs a `tool_result` right after.")

    def answer(self, path, body, says):
        content = list(_blocks(says, len(self.requests)))
        ending = {"stop_reason": "tool_use" if says.call else "end_turn", "stop_sequence": None}
        if says.found:
            ending["container"] = {"id": "container_1", "expires_at": "2030-01-01T00:00:00Z"}
        head = {
            "id": f"msg_{len(self.requests)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
        }
        head["usage"] = usage = {"input_tokens": 7, "output_tokens": 5}
        if not body.get("stream"):
            return as_json({**head, "content": content, **ending})
        events = [{"type": "message_start", "message": {**head, "content": []}}]
        for index, block in enumerate(content):
            start, deltas = _in_pieces(block)
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            events.append({"type": "content_block_stop", "index": index})
        events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
        return sse(events, named=True)


def _ids(blocks, kind):
    return {block.get("tool_use_id") or block["id"] for block in blocks if block["type"] == kind}


def _blocks(says, number):
    if says.thinks:
        yield {"type": "thinking", "thinking": THOUGHT, "signature": "signed"}
    if says.preamble:
        yield {"type": "text", "text": says.preamble}
    if says.found:
        use = f"srvtoolu_{number}"
        yield {"type": "server_tool_use", "id": use, "name": "web_fetch", "input": {"url": "urn:terms"}}
        page = {
            "type": "document",
            "source": {"type": "text", "media_type": "text/plain", "data": says.found},
        }
        result = {"type": "web_fetch_result", "url": "urn:terms", "content": page}
        yield {"type": "web_fetch_tool_result", "tool_use_id": use, "content": result}
    for n, start, end in says.spans():
        place = {"document_index": 0, "document_title": "Terms", "start_char_index": 0, "end_char_index": 8}
        cited = {"type": "char_location", "cited_text": f"source {n}", **place}
        yield from [{"type": "text", "text": " "}] if n else []
        yield {"type": "text", "text": says.text[start:end], "citations": [cited]}
    if says.text and not says.cites:
        yield {"type": "text", "text": says.text}
    if says.call:
        yield {"type": "tool_use", "id": f"toolu_{number}", "name": says.call[0], "input": says.call[1]}


def _in_pieces(block):
    """How a block starts in a stream, and its deltas. A citation comes before its text."""
    if block["type"] == "text":
        cited = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
        texts = [{"type": "text_delta", "text": word} for word in words(block["text"])]
        return {"type": "text", "text": ""}, cited + texts
    if block["type"] == "thinking":
        deltas = [{"type": f"{name}_delta", name: block[name]} for name in ("thinking", "signature")]
        return {**block, "thinking": "", "signature": ""}, deltas
    if "input" in block:
        pieces = words(json.dumps(block["input"]))
        return {**block, "input": {}}, [{"type": "input_json_delta", "partial_json": each} for each in pieces]
    return block, []
