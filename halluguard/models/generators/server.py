"""The connection to an OpenAI-compatible server: its address, its key, its clients and its models."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai
import tenacity

from halluguard.errors import InputError
from halluguard.models.generators.failures import BadReply, cause_of, explain, is_busy
from halluguard.models.generators.settings import require_count, require_timeout

T = TypeVar("T")

OPENAI = "https://api.openai.com/v1"
TIMEOUT = 120  # seconds without a byte; a CPU can take a minute to read a long prompt
_QUICK = 10  # seconds, to connect or to list the models

_backoff = tenacity.wait_random_exponential(0.5, max=8)
_certificates = cache(httpx2.create_ssl_context)  # reading them takes longer than a request


class Server:
    """A URL or the user's own `openai` client. With neither, OPENAI_BASE_URL, or else OpenAI."""

    def __init__(
        self,
        server: Any = None,
        *,
        api_key: str | None = None,
        timeout: float | None = None,
        retries: int = 4,
    ) -> None:
        require_count("retries", retries, 0)
        if timeout is not None:
            require_timeout(timeout)
        self._retries = retries
        self._clients: dict[int, Any] = {}  # by process: a forked child must not share its parent's sockets
        self._listing: list[dict[str, Any]] | None = None
        self._given = self._given_async = None
        self._options: dict[str, Any] = {"max_retries": retries}
        if server is None or isinstance(server, str):
            url = server if server is not None else os.environ.get("OPENAI_BASE_URL") or OPENAI
            self.url = _base(url)
            self._options |= _addressed(url, api_key)
            timeout = timeout or TIMEOUT
        elif api_key is not None or not isinstance(server, openai.OpenAI | openai.AsyncOpenAI):
            raise InputError("Pass the server's URL, or an `openai.OpenAI` client that holds its own key.")
        else:
            self.url = _base(str(server.base_url))
            self._adopt(getattr(server, "unguarded", server))  # of a client from `halluguard.openai`
        if timeout:
            self._options["timeout"] = openai.Timeout(timeout, connect=min(timeout, _QUICK))
        self._quick = min(timeout or _QUICK, _QUICK)

    @property
    def is_async(self) -> bool:
        """Whether `async_client` is available. The user's synchronous client has to run in a thread."""
        return self._given is None

    @property
    def client(self) -> Any:
        """Use it within `call` or `explaining`."""
        if (process := os.getpid()) not in self._clients:
            if self._given is None:
                self._clients[process] = openai.OpenAI(**self._options)
            else:
                self._clients[process] = self._given.with_options(**self._options)
        return self._clients[process]

    def async_client(self) -> AbstractAsyncContextManager[Any]:
        """A client for one `async with`. Ours are not kept, since their event loop may end at any time."""
        if self._given_async is not None:
            own = {name: self._options[name] for name in ("max_retries", "timeout")}
            return nullcontext(self._given_async.with_options(**own))
        http = openai.DefaultAsyncHttpxClient(verify=_certificates())
        return openai.AsyncOpenAI(**self._options, http_client=http)

    def call(self, request: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        with self.explaining():
            return tenacity.Retrying(**self.resending())(request, *args, **kwargs)

    def resending(self) -> dict[str, Any]:
        """Arguments for tenacity. The client retries only until a response begins, and this only after."""
        return {
            "retry": tenacity.retry_if_exception(lambda e: isinstance(e, BadReply) and not e.after_text),
            "stop": tenacity.stop_after_attempt(self._retries + 1),
            "wait": _backoff,
            "reraise": True,
        }

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns a failure into a `HalluguardError`."""
        try:
            yield
        except (openai.OpenAIError, BadReply) as error:
            raise explain(error, self.url) from None

    def only_model(self) -> str:
        """The name of the server's one model. A server that lists none is unlikely to read the name."""
        names = [str(model["id"]) for model in self.call(self._models)] or ["default"]
        if len(names) > 1:
            some = ", ".join(map(ascii, names[:5]))
            raise InputError(
                f"The server at {self.url} has {len(names)} models, such as {some}. "
                "Name one: `model=` in Python, or --served-model on the command line."
            )
        return names[0]

    def software(self) -> str | None:
        """Such as "vllm" or "llamacpp", which name themselves as the owner of every model they list."""
        try:
            owners = {str(model.get("owned_by")) for model in self._models()}
        except BadReply:
            return None
        return owners.pop() if len(owners) == 1 else None

    def _models(self) -> list[dict[str, Any]]:
        if self._listing is None:
            once = self.client.with_options(max_retries=0, timeout=self._quick)  # it would retry a 501 too
            try:
                listed = once.models.with_raw_response.list().http_response.json()
                self._listing = [model for model in listed["data"] if model["id"]]
            except openai.OpenAIError as error:
                if not isinstance(error, openai.APIStatusError) or is_busy(error):
                    raise BadReply(cause_of(error)) from None
                self._listing = []
            except (ValueError, KeyError, TypeError):
                self._listing = []
        return self._listing

    def _adopt(self, client: Any) -> None:
        if isinstance(client, openai.OpenAI):
            self._given = client
            return
        if type(client) is not openai.AsyncOpenAI or not client.api_key:
            raise InputError(
                "Rewrites and probes are sent from threads. Pass this client's synchronous twin."
            )
        self._given_async = client
        self._options |= {
            name: getattr(client, name)
            for name in ("base_url", "api_key", "timeout", "default_headers", "default_query")
        }

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_clients": {}}


def _base(url: str) -> str:
    """The API's root, with no password or query in it, so that it can stand in an error."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("The server's URL cannot be read. Pass one such as http://localhost:8000/v1.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{path}"


def _addressed(url: str, api_key: str | None) -> dict[str, Any]:
    """Client options. Left alone, `openai` would send what the environment holds for OpenAI to any host."""
    base, parts = _base(url), urlsplit(url.strip())
    if parts.username:
        raise InputError("The server's URL holds a user name. Leave it out, and pass `api_key`.")
    options: dict[str, Any] = {"base_url": base, "default_query": dict(parse_qsl(parts.query))}
    trusted = [OPENAI]
    with suppress(InputError):
        trusted.append(_base(os.getenv("OPENAI_BASE_URL", "")))
    if base in trusted:
        api_key = os.environ.get("OPENAI_API_KEY") if api_key is None else api_key
    else:
        custom = [
            line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        names = ["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)]
        options["default_headers"] = dict.fromkeys(names, openai.omit)
    api_key = (api_key or "").strip()
    if not (api_key.isascii() and api_key.isprintable()):
        raise InputError("The API key holds a line break or a character outside ASCII. Copy it again.")
    if not api_key and base == OPENAI:
        raise InputError("OpenAI needs a key. Set OPENAI_API_KEY, or pass `api_key`.")
    options["api_key"] = api_key or "none"  # the client insists on one
    if "default_headers" in options:
        options["default_headers"]["Authorization"] = f"Bearer {options['api_key']}"
    return options
