"""Ollama's own chat API."""

import json

from tests.providers.server import THOUGHT, Provider, as_json, require, words


class Ollama(Provider):
    def error(self, message):
        return {"error": message}

    def respond(self, path, body):
        if path == "/api/show":
            return 200, *as_json({"model_info": {"llama.context_length": 8192}, "capabilities": ["tools"]})
        return super().respond(path, body)

    def check(self, path, body):
        for message in body["messages"]:
            require(isinstance(message.get("content", ""), str), "cannot unmarshal content into a string")
            for call in message.get("tool_calls") or ():
                require(isinstance(call["function"]["arguments"], dict), "arguments must be an object")

    def answer(self, path, body, says):
        text = " ".join(filter(None, [says.preamble, says.text]))
        thought = {"thinking": THOUGHT} if says.thinks else {}
        calls = [{"function": {"name": says.call[0], "arguments": says.call[1]}}] if says.call else []
        ending = {"done": True, "done_reason": "stop", "prompt_eval_count": 7, "eval_count": 5}

        def line(fields, ending):
            message = {"role": "assistant", "content": "", **fields}
            return {
                "model": body["model"],
                "created_at": "2030-01-01T00:00:00Z",
                "message": message,
                **ending,
            }

        if not body.get("stream", True):
            return as_json(line({"content": text, "tool_calls": calls, **thought}, ending))
        pieces = [thought, *({"content": word} for word in words(text)), calls and {"tool_calls": calls}]
        lines = [*(line(piece, {"done": False}) for piece in pieces if piece), line({}, ending)]
        return "application/x-ndjson", "".join(json.dumps(each) + "\n" for each in lines).encode()
