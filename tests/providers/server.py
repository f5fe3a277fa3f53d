"""What the mocks share: a script, a loopback server, and a record of requests and refusals."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from halluguard.testing import ScriptedReviewer, is_review

THOUGHT = "Let me think."


class Says:
    """One reply, in this order: reasoning, a `preamble`, a search that the provider runs and that `found` a
    text, the `sentences`, and a `call` of (name, arguments). With `cites`, sentence n cites "source n"."""

    def __init__(self, *sentences, thinks=False, preamble="", found=None, cites=False, call=None):
        self.sentences, self.text = sentences, " ".join(sentences)
        self.thinks, self.preamble, self.found, self.cites, self.call = thinks, preamble, found, cites, call

    def spans(self):
        """Each sentence that cites, as its number and its offsets in `text`."""
        for number, sentence in enumerate(self.sentences if self.cites else ()):
            yield number, (start := self.text.index(sentence)), start + len(sentence)


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


def words(text):
    return re.findall(r"\s*\S+|\s+", text)


def sse(events, *, named=False):
    """Server-sent events. Some providers repeat each one's type on a line of its own."""
    lines = (f"event: {event.get('type')}\n" * named + f"data: {json.dumps(event)}\n\n" for event in events)
    return "text/event-stream", "".join(lines).encode()


def as_json(data):
    return "application/json", json.dumps(data).encode()


class Provider(ThreadingHTTPServer):
    """Each request takes the next reply of the script, and the last one repeats. A review takes none: the
    `reviewer` answers it. `requests` and `reviews` hold the bodies, and `refused` the reason for each 400."""

    request_queue_size = 128

    def __init__(self, *script, reviewer=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.reviewer = list(script), reviewer or ScriptedReviewer("ZEBRA")
        self.requests, self.reviews, self.refused = [], [], []
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def check(self, path, body):
        """Raise `Refused` where the provider would answer with status 400."""

    def answer(self, path, body, says):
        """The content type and the bytes of the reply."""
        raise NotImplementedError

    def error(self, message):
        return {"error": {"type": "invalid_request_error", "message": message}}

    def respond(self, path, body):
        try:
            self.check(path, body)
        except Refused as refusal:
            self.refused.append(str(refusal))
            return 400, *as_json(self.error(str(refusal)))
        texts = list(_strings(body))
        if any(is_review([text]) for text in texts):
            self.reviews.append(body)
            asked = [text for text in texts if '\n{"id": ' in text and not is_review([text])][-1]
            return 200, *self.answer(path, body, Says(self.reviewer.reply([{"content": asked}])))
        self.requests.append(body)
        return 200, *self.answer(path, body, self.script.pop(0) if self.script[1:] else self.script[0])


def _strings(data):
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings(item)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with self.server.lock:
            status, kind, content = self.server.respond(self.path, body)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("content-length", len(content))
            self.end_headers()
            self.wfile.write(content)
