"""What a tool's result says, and whether the call failed."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from halluguard.evidence.passages import Passage

# How the text of a failure begins.
_FAILURE = re.compile(
    r"""\W{0,8}(?:
        traceback\ \(most | fatal: | timeout\Z | [\w.]{0,80}(?:error|exception)(?:\ ?[:(>\]]|\ -\ |\Z)
      | (?!no\ )(?:\w+\ ){1,2}(?:error|exception)(?::|\Z|s?\ for\ \w+\n)
      | (?:an?\ )?(?:\w+\ )?(?:error|exception)
        \ (?:executing|invoking|calling|running|\w+ing.*:|occurred|while|in|when|during|was\ raised)\b
      | (?:sorry,\ )?(?:encountered\ (?:an\ )?error|unable\ to|could\ not|couldn't|cannot(?!\ be)|errno)\b
      | (?:sorry,\ )?(?:\w+\ ){1,3}could\ not\ be\ \w+(?:[:.!]|\Z|\ because)
      | invalid\ (?:\w+\ ){0,2}\w+(?::|\.?\Z|\ ['"]|\ for\b)
      | (?:[\w'"`-]+\ ){0,3}(?:failed|failure|timed\ out|denied|refused|declined|unauthori[sz]ed|forbidden
          |exceeded|not\ (?:found|auth\w+)|unavailable|went\ wrong)
        (?:[:.!]|\Z|\ (?:to|with|after|by|for)\b)
      | (?:the\ )?user\ rejected\ \w+\ tool | exit\ (?:code|status):?\ [1-9] | insufficient\ \w+\.?\Z
      | you\ do\ not\ have\ permission | missing\ required | \w+\ index\ out\ of\ range | status:\ error
      | no\ such\ \w+ | \w+'\ object\ (?:has\ no|is\ not) | division\ by\ zero | \w+ConnectionPool\(
      | (?:error|http(?:\ error)?|status)\ [45]\d\d(?::|\Z|\ (?-i:[A-Z]))
      | [45]\d\d\ (?:bad|not\ found|internal|service|too\ many|client\ error|server\ error|conflict|gateway)
    )""",
    re.I | re.X,
)
_FLAGS_OF_FAILURE = {"success": False, "ok": False, "isError": True, "is_error": True}
_HTTP_CODES, _EXIT_CODES = ("status", "status_code", "statusCode"), ("exit_code", "returncode")
_ENVELOPE = {"status", "result", "reason", "message", "detail", "code", "error"}  # and no record in it
_MAX_ERROR = 2000  # characters; a longer result that opens with "Failed" is a document, unless a traceback
# LlamaIndex gives the model `str(result)` of an MCP tool.
_MCP_REPR = re.compile(r"(?:meta=.{0,500}? )?content=\[", re.S)
_MCP_TEXT = re.compile(r"""\btext=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")
_MCP_FAILED = re.compile(r" is_?error=True(?: \w+=\S+)*\Z", re.I)


def read_result(text: str, metadata: Mapping[str, Any]) -> Passage:
    """The passage's metadata has `tool`, `arguments` and, if the call failed, `status`."""
    failed = metadata.get("status") in ("error", "failed")
    if _MCP_REPR.match(text):
        failed |= _MCP_FAILED.search(text[-200:]) is not None
        with suppress(SyntaxError, ValueError):
            text = "\n\n".join(map(ast.literal_eval, _MCP_TEXT.findall(text))) or text
    return Passage(
        text, about_call(metadata) | ({"status": "failed"} if failed or _says_failed(text) else {})
    )


def about_call(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata, with a name for the tool and with its arguments as a dict."""
    arguments = metadata.get("arguments") or {}
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    about = {key: value for key, value in metadata.items() if key != "status"}
    named = dict(arguments) if isinstance(arguments, Mapping) else {"input": arguments}
    return about | {"tool": about.get("tool") or "tool", "arguments": named}


def _says_failed(text: str) -> bool:
    data: Any = text
    if len(text) <= _MAX_ERROR and text.startswith("{'"):  # a dict that a framework passed through `str`
        with suppress(SyntaxError, ValueError, TypeError):
            data = ast.literal_eval(text)
    with suppress(ValueError, RecursionError):
        data = json.loads(text)
    match data:
        case dict():
            return _is_error_object(data)
        case str() if len(data) <= _MAX_ERROR or data.startswith(("Traceback", "Error")):
            return _FAILURE.match(data) is not None
    return False


def _is_error_object(fields: dict[str, Any]) -> bool:
    """A status of "failed" in a record may be what the call was asked to find."""
    errors = fields.get("errors")
    return bool(
        fields.get("error")
        or fields.get("status") == "error"
        or (isinstance(errors, list) and errors and not fields.get("data"))
        or any(fields.get(key) is value for key, value in _FLAGS_OF_FAILURE.items())
        or any(fields.get(key) in range(400, 600) for key in _HTTP_CODES)
        or any(fields.get(key) in range(1, 256) for key in _EXIT_CODES)
        or (fields.keys() <= _ENVELOPE and any(_FAILURE.match(str(v)[:_MAX_ERROR]) for v in fields.values()))
    )
