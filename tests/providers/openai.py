"""OpenAI's Chat Completions and Responses APIs. Give a client `server.url + "/v1"`."""

import itertools
import json
import re

from tests.providers.server import THOUGHT, Provider, as_json, require, sse, words


def _reasons(body):
    """Here every model reasons, an Azure deployment's too, unless its name says GPT-4."""
    return not re.match(r"gpt-4", body.get("model") or "")


def _check_temperature(body):
    require(
        not _reasons(body) or body.get("temperature") in (None, 1),
        "Unsupported value: 'temperature' supports only the default (1) with this model.",
    )


class ChatCompletions(Provider):
    def check(self, path, body):
        _check_temperature(body)
        require(
            not (_reasons(body) and body.get("max_tokens")),
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        )
        waiting = set()
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "A tool message must answer a tool call.")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "Each tool call must be followed by a tool message.")
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
            require(waiting or message.get("content") is not None, "'content' must be a string, not null.")
        require(not waiting, "Each tool call must be followed by a tool message.")

    def answer(self, path, body, says):
        number = len(self.requests)
        text, finish = " ".join(filter(None, [says.preamble, says.text])), "stop"
        message = {"role": "assistant", "content": text or None}
        if says.call:
            function = {"name": says.call[0], "arguments": json.dumps(says.call[1])}
            message["tool_calls"] = [{"id": f"call_{number}", "type": "function", "function": function}]
            finish = "tool_calls"
        if _reasons(body) and (body.get("max_completion_tokens") or 256) < 256:  # reasoning used them all
            text, message, finish = "", {"role": "assistant", "content": ""}, "length"
        head = {"id": f"chatcmpl-{number}", "created": 1, "model": body.get("model") or ""}
        usage = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return as_json({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
        deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in words(text))]
        for call in message.get("tool_calls", ()):
            deltas.append({"tool_calls": [{**call, "index": 0, "function": {**function, "arguments": ""}}]})
            pieces = words(function["arguments"])
            deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": each}}]} for each in pieces]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish})
        chunks = [*({"choices": [choice]} for choice in choices), {"choices": [], "usage": usage}]
        kind, content = sse({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks)
        return kind, content + b"data: [DONE]\n\n"


class Responses(Provider):
    """`contexts` holds all that the model read for each response, the stored turns included."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.contexts, self._stored, self._items, self._followers = [], {None: []}, {}, {}

    def check(self, path, body):
        _check_temperature(body)
        require((body.get("max_output_tokens") or 16) >= 16, "'max_output_tokens' must be at least 16.")
        require(body.get("previous_response_id") in self._stored, "Previous response not found.")
        items = self._context(body)
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item.get("type") == "reasoning" and body.get("store") is not False:
                require(
                    following.get("id") == self._followers[item["id"]],
                    f"Item '{item['id']}' of type 'reasoning' came without its required following item.",
                )
            if item.get("role") == "assistant" and "id" in item:
                require(item["id"] in self._items, f"Item with id '{item['id']}' not found.")
                require(item.get("phase") == self._items[item["id"]]["phase"], "The item has lost its phase.")
        calls, outputs = (
            sorted(item["call_id"] for item in items if item.get("type") == kind)
            for kind in ("function_call", "function_call_output")
        )
        require(calls == outputs, "No tool output found for a function call.")

    def _context(self, body):
        given = body["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [*self._stored[body.get("previous_response_id")], *items]

    def answer(self, path, body, says):
        number = len(self._stored)
        output = list(_output(says, number))
        self._items |= {item["id"]: item for item in output}
        self._followers |= {one["id"]: other["id"] for one, other in itertools.pairwise(output)}
        self.contexts.append(self._context(body))
        self._stored[f"resp_{number}"] = [*self.contexts[-1], *output]
        details = {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        response = {
            **{"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body["model"]},
            **{"status": "completed", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []},
            "text": body.get("text") or {"format": {"type": "text"}},
            "usage": {"input_tokens": 7, "output_tokens": 5, "total_tokens": 12, **details},
            "output": output,
        }
        if not body.get("stream"):
            return as_json(response)
        events = [{"type": "created", "response": {**response, "status": "in_progress", "output": []}}]
        for index, item in enumerate(output):
            events += ({**event, "output_index": index} for event in _item_events(item))
        events.append({"type": "completed", "response": response})
        numbered = (
            {**e, "type": f"response.{e['type']}", "sequence_number": n} for n, e in enumerate(events)
        )
        return sse(numbered, named=True)


def _output(says, number):
    def message(name, text, phase, annotations=()):
        content = [{"type": "output_text", "text": text, "annotations": list(annotations)}]
        fields = {"role": "assistant", "status": "completed", "phase": phase, "content": content}
        return {"type": "message", "id": f"msg_{number}{name}", **fields}

    if says.thinks:
        summary = [{"type": "summary_text", "text": THOUGHT}]
        yield {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": "sealed"}
    if says.preamble:
        yield message("a", says.preamble, "commentary")
    if says.found:
        results = [{"file_id": "file-1", "filename": "terms.txt", "score": 0.9, "text": says.found}]
        search = {"status": "completed", "queries": ["terms"], "results": results}
        yield {"type": "file_search_call", "id": f"fs_{number}", **search}
    if says.text:
        cited = (
            {
                "type": "url_citation",
                "title": f"source {n}",
                "url": "urn:terms",
                "start_index": a,
                "end_index": b,
            }
            for n, a, b in says.spans()
        )
        yield message("b", says.text, "final_answer", cited)
    if says.call:
        call = {"call_id": f"call_{number}", "name": says.call[0], "arguments": json.dumps(says.call[1])}
        yield {"type": "function_call", "id": f"fc_{number}", "status": "completed", **call}


def _item_events(item):
    emptied = {name: type(item[name])() for name in ("content", "summary", "arguments") if name in item}
    yield {"type": "output_item.added", "item": item | emptied}
    where = {"item_id": item["id"]}
    for part in item.get("summary", ()):
        where["summary_index"] = 0
        yield {"type": "reasoning_summary_part.added", "part": {**part, "text": ""}, **where}
        yield {"type": "reasoning_summary_text.delta", "delta": part["text"], **where}
    for part in item.get("content", ()):
        where["content_index"] = 0
        yield {"type": "content_part.added", "part": {**part, "text": "", "annotations": []}, **where}
        for word in words(part["text"]):
            yield {"type": "output_text.delta", "delta": word, "logprobs": [], **where}
        for n, cited in enumerate(part["annotations"]):
            yield {
                "type": "output_text.annotation.added",
                "annotation": cited,
                "annotation_index": n,
                **where,
            }
        yield {"type": "output_text.done", "text": part["text"], "logprobs": [], **where}
        yield {"type": "content_part.done", "part": part, **where}
    for piece in words(item.get("arguments", "")):
        yield {"type": "function_call_arguments.delta", "delta": piece, **where}
    yield {"type": "output_item.done", "item": item}
