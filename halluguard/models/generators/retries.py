"""The one layer of retries around a server, and errors that quote nothing it said.

A server's message may repeat the prompt or the key, so it is only ever matched, never passed on.
"""

import math
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

import openai
import tenacity

from halluguard.errors import HalluguardError, InputError, ModelError

MAX_WAIT = 60  # seconds; someone is waiting for the answer, so a longer Retry-After is a failure

_backoff = tenacity.wait_exponential(0.25, max=8) + tenacity.wait_random(0, 0.25)
_TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum model length|prompt is too long", re.I)


class BadReply(Exception):
    """A reply that was cut or unreadable. Its message is ours, and completes "The server ..."."""


FAILURES = (openai.OpenAIError, BadReply)


def policy(retries: int) -> dict[str, Any]:
    """Arguments for `tenacity.Retrying` or `AsyncRetrying`. The client must have `max_retries=0`."""
    return {
        "retry": tenacity.retry_if_exception(is_transient),
        "stop": tenacity.stop_after_attempt(retries + 1),
        "wait": _wait,
        "reraise": True,
    }


def is_transient(error: BaseException) -> bool:
    """Whether a short wait may help."""
    if not isinstance(error, openai.APIError):
        return isinstance(error, BadReply)
    if "insufficient_quota" in (error.code, error.type) or is_too_long(error):
        return False
    if not isinstance(error, openai.APIStatusError):
        return True  # no connection, a timeout, or an error inside a stream
    busy = error.status_code in (408, 409, 429) or (error.status_code >= 500 and error.status_code != 501)
    return busy and _retry_after(error) <= MAX_WAIT


def is_too_long(error: BaseException) -> bool:
    return isinstance(error, openai.APIError) and bool(_TOO_LONG.search(f"{error.code} {error.message}"))


def explain(error: Exception, where: str) -> HalluguardError:
    """Our error for one of `FAILURES`. Raise it `from None`, or a traceback shows the server's words."""
    if is_too_long(error):
        return InputError(
            f"The prompt does not fit the window of the model at {where}. Pass less context, or serve the "
            "model with a longer window."
        )
    return ModelError(f"The server at {where} {_cause(error)}")


def _cause(error: Exception) -> str:
    if isinstance(error, BadReply):
        return f"{error}. Check the URL, and the server's log."
    if isinstance(error, openai.APITimeoutError):
        return "did not answer in time. Try again, or raise `timeout`."
    if isinstance(error, openai.APIConnectionError):
        return "cannot be reached, or dropped the connection. Check the URL, and that the server is running."
    if not isinstance(error, openai.APIStatusError):
        return "failed while it was answering. See the server's log."
    if "insufficient_quota" in (error.code, error.type):
        fix = "The account's quota is used up."
    elif (wait := _retry_after(error)) > MAX_WAIT:
        fix = f"It asks for a wait of {wait:.0f} seconds. Try again then."
    elif error.status_code in (401, 403):
        fix = "Pass a valid `api_key`. OPENAI_API_KEY is sent only to api.openai.com and to OPENAI_BASE_URL."
    elif error.status_code == 404:
        fix = "Check the URL, and name a model that it serves."
    elif is_transient(error):
        fix = "It is busy or failing. Try again later."
    else:
        field = error.param if re.fullmatch(r"[a-z_]{1,32}", str(error.param)) else None
        fix = f"Check that the model takes `{field}`." if field else "Check the model's name and the options."
    return f"answered with status {error.status_code}. {fix}"


def _wait(state: tenacity.RetryCallState) -> float:
    return _retry_after(state.outcome and state.outcome.exception()) or _backoff(state)


def _retry_after(error: object) -> float:
    """The seconds that the server asks us to wait, or 0."""
    if not isinstance(error, openai.APIStatusError):
        return 0
    for header, seconds in (
        ("retry-after-ms", lambda text: float(text) / 1000),
        ("retry-after", float),
        ("retry-after", lambda text: parsedate_to_datetime(text).timestamp() - time.time()),
    ):
        try:
            if 0 <= (wait := seconds(error.response.headers.get(header, ""))) < math.inf:
                return wait
        except (ValueError, OverflowError):
            continue
    return 0
