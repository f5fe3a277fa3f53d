"""The rules for the fields of structured output and the arguments of tool calls, and what a model is told."""

from halluguard.structured.feedback import is_tool_error, retry_request, tool_error
from halluguard.structured.mending import checked_value

__all__ = ["checked_value", "is_tool_error", "retry_request", "tool_error"]
