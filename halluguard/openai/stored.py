"""The turns and prompts that the Responses API keeps for a caller. The model reads them, and so do we."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from halluguard.hooks import Message, Source, translate
from halluguard.openai.link import Json, Link

MAX_REQUESTS = 50  # for one answer; each gives up to 100 items

# The API sends the results of its own tools only when asked: by a tool's type, the item and the field.
RESULTS = {
    "file_search": "file_search_call.results",
    "web_search": "web_search_call.results",
    "code_interpreter": "code_interpreter_call.outputs",
}

_UNREAD = "Earlier turns that the provider stores were not used as evidence, as {}. Send them in `input`."


class _TooMany(Exception):
    pass


def prompt_variables(body: Json) -> list[Json]:
    """What the application fills into a stored prompt."""
    values = ((body.get("prompt") or {}).get("variables") or {}).values()
    return [{"role": "user", "content": value if isinstance(value, str) else [value]} for value in values]


def prompt_sources(response: Json) -> list[Source]:
    """The system messages of a stored prompt, which a response repeats as its `instructions`."""
    messages = translate(instructions(response))
    return [Source(Message("document", message.text)) for message in messages if message.role == "system"]


def instructions(fields: Mapping[str, Any]) -> list[Any]:
    """Those of a request or a response, as messages."""
    given = fields.get("instructions") or []
    return given if isinstance(given, list) else [{"role": "system", "content": given}]


def earlier_items(body: Json, link: Link) -> list[Any]:
    """The items behind `conversation` or `previous_response_id`."""
    if not (conversation := body.get("conversation")):
        return _items(link, lambda reader: reader.read_chain(body.get("previous_response_id")))
    name = conversation.get("id") if isinstance(conversation, dict) else conversation
    return _items(link, lambda reader: reader.read_list(f"conversations/{quote(str(name), safe='')}/items"))


def stored_input(path: str, reply: Mapping[str, Any], link: Link) -> list[Any]:
    """What the model read for the completion or response that is stored at this path."""
    if "choices" in reply:
        return _items(link, lambda reader: reader.read_list(f"{path}/messages"))
    given = _items(link, lambda reader: reader.read_chain(reader.read_input(path, reply)))
    return [*instructions(reply), *given]


def _items(link: Link, read: Callable[["_Reader"], object]) -> list[Any]:
    """Oldest first."""
    reader = _Reader(link)
    try:
        read(reader)
    except Exception as error:  # the request itself may still succeed, and its report then says this
        why = "there are too many" if isinstance(error, _TooMany) else "it did not hand them over"
        reader.items.append(Message("unread", _UNREAD.format(why)))
    return reader.items[::-1]


class _Reader:
    def __init__(self, link: Link) -> None:
        self.items: list[Any] = []  # newest first
        self._link, self._requests = link, 0

    def read_chain(self, name: str | None) -> None:
        while name:
            path = f"responses/{quote(name, safe='')}"
            response = self._get(path)
            self.items += response["output"][::-1]
            name = self.read_input(path, response)

    def read_input(self, path: str, response: Mapping[str, Any]) -> str | None:
        """Returns the response to read next. Some servers list the whole conversation, and some one turn."""
        given = self.read_list(f"{path}/input_items")
        is_whole = any(item.get("role") == "assistant" or item["type"].endswith("_call") for item in given)
        return None if is_whole else response.get("previous_response_id")

    def read_list(self, path: str) -> list[Json]:
        start, after = len(self.items), dict[str, str]()
        while True:
            page = self._get(path, order="desc", limit=100, **after)
            self.items += page["data"]
            if not page.get("has_more"):
                return self.items[start:]
            after = {"after": page["data"][-1]["id"]}

    def _get(self, path: str, **query: object) -> Json:
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            raise _TooMany
        include = {} if path.startswith("chat/") else {"include": list(RESULTS.values())}
        return self._link.wait(self._link.get(path, query | include))
