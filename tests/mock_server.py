"""An OpenAI-compatible server on loopback that does what a script says, failures included."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STALLING = b": stalling\n\n"  # a comment, and the last thing that a stalled reply sends


@dataclass
class Says:
    """A streamed reply. `ending` is a finish reason, or "cut", "early", "stall", "error" or "garbage"."""

    text: str = ""
    ending: str = "stop"


@dataclass
class Refuses:
    status: int
    error: dict | list = field(default_factory=dict)
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "1"})


class Mock(ThreadingHTTPServer):
    """Each request takes the next step of the script, and the last one repeats. A step may be a function
    of the request. With no `owner`, there is no /models."""

    request_queue_size = 128

    def __init__(self, script, owner, models):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.owner, self.models = list(script), owner, models
        self.requests, self.headers = [], []
        self.lock, self.over = threading.Lock(), threading.Event()


@contextmanager
def mock_server(*script, owner=None, models=("mock",)):
    with Mock(script, owner, models) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):  # clients hang up on purpose
            super().handle()

    def do_GET(self):
        self.server.headers.append(self.headers)
        if self.path != "/v1/models" or not self.server.owner:
            return self.send_error(501)
        self._json(
            200, {"data": [{"id": name, "owned_by": self.server.owner} for name in self.server.models]}
        )

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path != "/v1/chat/completions":
            return self.send_error(404)
        with server.lock:
            server.requests.append(body)
            server.headers.append(self.headers)
            step = server.script.pop(0) if server.script[1:] else server.script[0]
        step = step(body) if callable(step) else step
        if isinstance(step, Refuses):
            error = step.error if isinstance(step.error, list) else {"error": step.error}  # as Gemini does
            return self._json(step.status, error, step.headers)
        self._stream(Says(step) if isinstance(step, str) else step, body)

    def _json(self, status, data, headers=None):
        content = json.dumps(data).encode()
        self._begin(
            status, {"content-type": "application/json", "content-length": len(content), **(headers or {})}
        )
        self.wfile.write(content)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, step, body):
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        replies, words = range(body.get("n", 1)), re.findall(r"\s*\S+|\s+", step.text)
        for delta in [{"role": "assistant"}, *({"content": word} for word in words)]:
            for index in replies:
                self._event({"choices": [{"index": index, "delta": delta}]})
        if step.ending == "stall":
            self._chunk(STALLING)
            self.server.over.wait()
        if step.ending in ("cut", "stall"):
            self.close_connection = True
            return
        if step.ending == "error":
            self._event({"error": {"message": json.dumps(body)}})
        elif step.ending == "garbage":
            self._event("{not json")
        elif step.ending != "early":
            self._event(
                {"choices": [{"index": i, "delta": {}, "finish_reason": step.ending} for i in replies]}
            )
            self._event({"usage": {"prompt_tokens": 7, "completion_tokens": len(words) * len(replies)}})
        self._event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def _event(self, data):
        self._chunk(f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode())

    def _chunk(self, line):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
