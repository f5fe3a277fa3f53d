"""Both of OpenAI's APIs on one loopback mock, and the three ways to reach it through a guard."""

import asyncio
import json
import select
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import openai

from halluguard.openai import guarded
from halluguard.server import serve
from tests.providers import ChatCompletions, Responses
from tests.providers.server import as_json, sse, words

WAYS = ("sync", "async", "proxy")
MODEL = "gpt-4o"


@dataclass
class Raw:
    """A reply as it is given: JSON, or a list of events. One that `stalls` waits for its client to leave."""

    data: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    stalls: bool = False


class Upstream(Responses):
    """A step of the script may also be `Raw`, or a function of the request that gives a step.

    It takes `n` and log-probabilities, and then repeats the text in fields of its own, as real servers do.
    `seen` has the path and the headers of every request, and `left` is set when a stalled client goes.
    """

    lists_whole_history = True

    def __init__(self, *script, **options):
        super().__init__(*script, **options)
        self.RequestHandlerClass, self.base = _Handler, f"{self.url}/v1"
        self.seen, self.left, self._previous = [], threading.Event(), {}

    def check(self, path, body):
        if urlsplit(path).path.endswith("/responses"):
            super().check(path, body)
        elif "messages" in body:
            ChatCompletions.check(self, path, body)

    def answer(self, path, body, says):
        says = says(body) if callable(says) else says
        if isinstance(says, Raw):
            return says, None
        if "messages" in body:
            kind, content = ChatCompletions.answer(self, path, body, says)
            more = _more_chat
        else:
            self._previous[f"resp_{len(self._stored)}"] = body.get("previous_response_id")
            (kind, content), more = super().answer(path, body, says), _more_response
        if not body.get("stream"):
            return as_json(more(json.loads(content), body))
        events = [json.loads(line[6:]) for line in content.splitlines() if line.startswith(b"data: {")]
        events = [more(event, body) for event in events]
        if "messages" not in body:
            return sse(events, named=True)
        apart = [e | {"choices": [c] if c else []} for e in events for c in e["choices"] or [None]]
        return kind, sse(apart)[1] + b"data: [DONE]\n\n"

    def stored(self, path):
        """A stored response, or a page of two of its input items."""
        url = urlsplit(path)
        name, _, listing = url.path.removeprefix("/v1/responses/").partition("/")
        if name not in self._previous:
            return Raw({"error": {"message": "Not found."}}, 404)
        context, previous = self.contexts[int(name.removeprefix("resp_")) - 1], self._previous[name]
        if not listing:
            output = self._stored[name][len(context) :]
            return Raw({"id": name, "model": "m", "output": output, "previous_response_id": previous})
        given = context if self.lists_whole_history else context[len(self._stored[previous]) :]
        items = [{"type": "message", **item, "id": str(n)} for n, item in enumerate(given[::-1])]
        start = int(parse_qs(url.query).get("after", [-1])[0]) + 1
        return Raw({"data": items[start : start + 2], "has_more": start + 2 < len(items)})


def _logprobs(text):
    return [{"token": w, "logprob": -0.5, "bytes": list(w.encode()), "top_logprobs": []} for w in words(text)]


def _more_chat(reply, body):
    for choice in reply["choices"]:
        text = (choice.get("delta") or choice.get("message") or {}).get("content") or ""
        if body.get("logprobs"):
            choice |= {"logprobs": {"content": _logprobs(text)}, "text": text}
            reply["__verbose"] = {"content": text}
    reply["choices"] = [c | {"index": n} for c in reply["choices"] for n in range(body.get("n", 1))]
    return reply


def _more_response(data, body):
    if "message.output_text.logprobs" not in body.get("include", ()) or not isinstance(data, dict | list):
        return data
    if isinstance(data, list):
        return [_more_response(each, body) for each in data]
    data = {name: _more_response(value, body) for name, value in data.items()}
    if "output_text" in str(data.get("type")) and (text := data.get("text") or data.get("delta")):
        data["logprobs"] = _logprobs(text)
    if data.get("output"):
        data["output_text"] = "".join(p["text"] for item in data["output"] for p in item.get("content", ()))
    return data


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        self._send(self.server.stored(self.path))

    def do_POST(self):
        self.server.seen.append((self.path, self.headers))
        body = json.loads(self.rfile.read(int(self.headers["content-length"])) or "{}")
        with self.server.lock:
            status, kind, content = self.server.respond(self.path, body)
        if isinstance(kind, Raw):
            return self._send(kind)
        self._write(status, {"content-type": kind}, content)

    def _send(self, raw):
        kind, content = sse(raw.data) if isinstance(raw.data, list) else as_json(raw.data)
        self._write(raw.status, {"content-type": kind, **raw.headers}, content)
        if raw.stalls:
            with suppress(ConnectionError):
                while not select.select([self.connection], [], [], 0.05)[0]:
                    self.wfile.write(b": still here\n\n")
            self.server.left.set()

    def _write(self, status, headers, content):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"x-request-id": "req-1", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)


class Blocking:
    """An async client, or anything that it gives, for a test that is written once for every way."""

    def __init__(self, target, runner):
        self.target, self._runner = target, runner

    def __getattr__(self, name):
        return self._wrapped(getattr(self.target, name))

    def __call__(self, *args, **kwargs):
        return self._wrapped(self.target(*args, **kwargs))

    def __iter__(self):
        items = aiter(self.target)
        while (item := self._wait(anext(items, None))) is not None:
            yield item

    def __enter__(self):
        return self._wrapped(self.target.__aenter__())

    def __exit__(self, *error):
        self._wait(self.target.__aexit__(*error))

    def _wrapped(self, value):
        value = self._wait(value) if asyncio.iscoroutine(value) else value
        is_async = callable(value) or "Async" in type(value).__name__ or "Response[" in repr(type(value))
        return Blocking(value, self._runner) if is_async else value

    def _wait(self, awaitable):
        async def wait():
            return await awaitable

        return self._runner.run(wait())


@contextmanager
def connected(way, guard, *script, upstream=None, **options):
    """A client whose answers come from this script and through the guard, and the mock behind it."""
    with ExitStack() as stack:
        server = stack.enter_context(upstream or Upstream(*script))
        settings = {"base_url": server.base, "api_key": "sk-client", "max_retries": 0}
        if way == "sync":
            client = guarded(openai.OpenAI(**settings), guard, **options)
        elif way == "async":
            client = guarded(openai.AsyncOpenAI(**settings), guard, **options)
            client = Blocking(client, stack.enter_context(asyncio.Runner()))
        else:
            url = stack.enter_context(serve(guard, port=0, upstream=server.base, **options))
            client = openai.OpenAI(**settings | {"base_url": f"{url}/v1"})
        stack.callback(client.close)
        yield client, server


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": MODEL, "choices": [choice]}
