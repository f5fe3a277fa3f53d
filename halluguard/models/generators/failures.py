"""A server's failures, as errors that quote nothing it said: its words may repeat the prompt or the key."""

import re

import httpx2
import openai

from halluguard.errors import HalluguardError, InputError, ModelError
from halluguard.models.generators.base import Interrupted
from halluguard.models.generators.refusals import TOO_LONG, complaint_in

FILTERED = "The server's content filter stopped the request. Change the prompt or context."


class BadReply(Exception):
    """A reply that began, and was cut or unreadable. Its message is ours, and completes "The server ..."."""

    def __init__(self, cause: str, *, after_text: bool = False) -> None:
        super().__init__(cause)
        self.after_text = after_text  # if so the reader has part of it, and it cannot be sent for again


def is_too_long(error: BaseException) -> bool:
    return isinstance(error, openai.APIError) and bool(TOO_LONG.search(complaint_in(error)))


def too_long(url: str) -> InputError:
    return InputError(
        f"The prompt does not fit the window of the model at {url}. Pass less context, or serve the model "
        "with a longer window."
    )


def explain(error: Exception, url: str) -> HalluguardError:
    """Our error for the client's. Raise it `from None`, or a traceback shows the server's words."""
    if is_too_long(error):
        return too_long(url)
    if getattr(error, "code", None) == "content_filter":
        return ModelError(FILTERED)
    kind = Interrupted if isinstance(error, BadReply) and error.after_text else ModelError
    return kind(f"The server at {url} {cause_of(error)}")


def cause_of(error: Exception) -> str:
    if isinstance(error, BadReply):
        return str(error)
    if isinstance(error, openai.APITimeoutError | httpx2.TimeoutException):
        return "did not answer in time. Try again, or raise `timeout`."
    if isinstance(error, openai.APIConnectionError | httpx2.TransportError):
        return "cannot be reached, or dropped the connection. Check the URL, and that the server is running."
    if not isinstance(error, openai.APIStatusError):
        return "failed while it was answering. See the server's log."
    if "insufficient_quota" in (error.code, error.type):
        fix = "The account's quota is used up."
    elif error.status_code in (401, 403):
        fix = "Pass a valid `api_key`. OPENAI_API_KEY is sent only to api.openai.com and to OPENAI_BASE_URL."
    elif error.status_code == 404:
        fix = "Check the URL, and name a model that it serves."
    elif is_busy(error):
        fix = "It is busy or failing. Try again later."
    else:
        field = error.param if re.fullmatch(r"[a-z_]{1,32}", str(error.param)) else None
        fix = f"Check that the model takes `{field}`." if field else "Check the model's name and the options."
    return f"answered with status {error.status_code}. {fix}"


def is_busy(error: openai.APIStatusError) -> bool:
    return error.status_code in (408, 409, 429) or (error.status_code >= 500 and error.status_code != 501)
