"""Each provider's form of the same conversation gives the same evidence."""

import base64

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from llama_index.core.base.llms.types import DocumentBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFileSearchToolCall

from halluguard.errors import InputError
from halluguard.evidence.chat import provider_results, read_chat
from halluguard.evidence.passages import Passage

ARGS, RESULT, FEE = {"order": 7}, '{"fee": 5}', "The fee is $5."
ENCODED = base64.b64encode(FEE.encode()).decode()
FUNCTION = {"name": "fees", "arguments": '{"order": 7}'}
CALL = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": FUNCTION}]}
USE = {"type": "tool_use", "id": "1", "name": "fees", "input": ARGS}
LANGCHAIN = [
    AIMessage([USE], tool_calls=[{"id": "1", "name": "fees", "args": ARGS}]),
    ToolMessage(RESULT, tool_call_id="1", artifact="unsent"),
]


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def tool(content):
    return {"role": "tool", "tool_call_id": "1", "content": content}


EXCHANGES = {
    "openai": [CALL, tool(RESULT)],
    "openai objects": [ChatCompletionMessage(**CALL), tool([{"type": "text", "text": RESULT}])],
    "openai functions": [
        {"role": "assistant", "content": None, "function_call": FUNCTION},
        {"role": "function", "name": "fees", "content": RESULT},
    ],
    "responses": [
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Maybe $9."}]},
        {"type": "function_call", "id": "fc_9", "call_id": "1", **FUNCTION},
        {"type": "function_call_output", "call_id": "1", "output": RESULT},
    ],
    "responses mcp": [{"type": "mcp_call", "id": "1", **FUNCTION, "output": RESULT, "error": None}],
    "ollama": [
        {"role": "assistant", "tool_calls": [{"function": {"name": "fees", "arguments": ARGS}}]},
        {"role": "tool", "content": RESULT},
    ],
    "anthropic": [assistant(USE), user({"type": "tool_result", "tool_use_id": "1", "content": RESULT})],
    "anthropic mcp": [
        assistant(
            {**USE, "type": "mcp_tool_use"},
            {"type": "mcp_tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": RESULT}]},
        )
    ],
    "bedrock": [
        assistant({"toolUse": {"toolUseId": "1", "name": "fees", "input": ARGS}}),
        user({"toolResult": {"toolUseId": "1", "content": [{"json": {"fee": 5}}], "status": "success"}}),
    ],
    "gemini": [
        {
            "role": "model",
            "parts": [{"text": "$9?", "thought": True}, {"functionCall": {"name": "fees", "args": ARGS}}],
        },
        {"role": "user", "parts": [{"functionResponse": {"name": "fees", "response": {"fee": 5}}}]},
    ],
    "langchain": LANGCHAIN,
    "langchain stored": messages_to_dict(LANGCHAIN),
    "langchain server tool": [
        AIMessage(
            [
                {"type": "server_tool_call", "id": "1", "name": "fees", "args": ARGS},
                {
                    "type": "server_tool_result",
                    "tool_call_id": "1",
                    "status": "success",
                    "output": {"fee": 5},
                },
            ]
        )
    ],
    "llamaindex": [
        ChatMessage(
            role="assistant", blocks=[ToolCallBlock(tool_call_id="1", tool_name="fees", tool_kwargs=ARGS)]
        ),
        ChatMessage(role="tool", content=RESULT, additional_kwargs={"tool_call_id": "1"}),
    ],
    "llamaindex mcp": [
        CALL,
        tool(f"meta=None content=[TextContent(type='text', text={RESULT!r}, meta=None)] is_error=False"),
    ],
}


@pytest.mark.parametrize("name", EXCHANGES)
def test_a_call_and_its_result(name):
    messages = [{"role": "user", "content": "What fee?"}, *EXCHANGES[name]]
    evidence = read_chat(messages)
    assert evidence.passages == (Passage(RESULT, {"tool": "fees", "arguments": ARGS}),)
    steps = [(t.role, t.tool, t.arguments, t.passage) for t in evidence.turns if t.text or t.tool]
    assert steps == [("user", "", {}, None), ("call", "fees", ARGS, None), ("tool", "fees", ARGS, 0)]
    assert (evidence.prompt, evidence.skipped) == ("What fee?", ())
    assert read_chat(None, messages) == evidence


def test_calls_without_ids_or_with_one_id_are_paired_in_order():
    calls = [{"function": {"name": "fees", "arguments": {"order": order}}} for order in (1, 2)]
    results = [{"role": "tool", "content": text} for text in "ab"]
    evidence = read_chat([{"role": "assistant", "tool_calls": calls}, *results, *[CALL, tool("c")] * 2])
    assert [p.metadata["arguments"]["order"] for p in evidence.passages] == [1, 2, 7, 7]
    assert sum(turn.role == "call" for turn in evidence.turns) == 4


@pytest.mark.parametrize(
    "result",
    [
        tool("Error executing tool fees: no such order"),
        tool('Traceback (most recent call last):\n  File "a.py"\nKeyError: 7'),
        tool("requests.exceptions.ConnectionError: refused"),
        tool("ValueError('no such order')"),
        tool("An error occurred while running the tool."),
        tool("Permission denied"),
        tool("[ERROR] no seats"),
        tool("The booking could not be completed because the slot is taken."),
        tool("list index out of range"),
        tool("Order 7 not found"),
        tool("'NoneType' object has no attribute 'id'"),
        tool("Something went wrong. Please try again."),
        tool("1 validation error for fees\norder\n  Field required"),
        tool("User rejected the tool call for `fees` with id 1"),
        tool('{"message": "Internal Server Error"}'),
        tool('{"exit_code": 2, "stderr": "no"}'),
        tool("The request timed out after 30 s"),
        tool("503 Service Unavailable"),
        tool("{'status': 'error', 'message': 'no'}"),
        tool('{"errors": [{"message": "no"}]}'),
        tool("meta=None content=[TextContent(type='text', text='No.')] structuredContent=None isError=True"),
        ToolMessage("No.", tool_call_id="1", status="error"),
        user({"type": "tool_result", "tool_use_id": "1", "content": "No.", "is_error": True}),
        user({"toolResult": {"toolUseId": "1", "content": [{"text": "No."}], "status": "error"}}),
        assistant(
            {"type": "web_fetch_tool_result", "tool_use_id": "1", "content": {"type": "web_fetch_tool_error"}}
        ),
    ],
)
def test_a_failed_call_is_marked_and_keeps_its_arguments(result):
    evidence = read_chat([CALL, result])
    assert evidence.passages[0].metadata == {"tool": "fees", "arguments": ARGS, "status": "failed"}
    assert evidence.turns[-1].failed


@pytest.mark.parametrize(
    "text",
    [
        '{"ok": true, "errors": []}',
        "No errors were found.",
        "No error",
        "Cannot be returned after 30 days.",
        '{"payment": 7, "status": "declined"}',
        '{"message": "Refund issued", "code": 0}',
        "Failed payments are retried after 3 days.",
        "Invalid tickets are not refunded.",
        "Error handling is described in chapter 4.",
    ],
)
def test_a_result_about_errors_is_no_failure(text):
    assert not read_chat([CALL, tool(text)]).turns[-1].failed


def test_records_that_resemble_blocks_or_messages_lose_nothing():
    records = [{"type": "image", "size": 5}, {"text": "Great", "stars": 5}]
    (passage,) = read_chat([CALL, tool(records)]).passages
    assert passage.text == '[{"type": "image", "size": 5}, {"text": "Great", "stars": 5}]'
    assert read_chat(None, [{"role": "manager", "content": "Ann"}]).turns == ()


def test_a_call_that_found_nothing_is_evidence_without_content():
    evidence = read_chat([CALL, tool("[]")])
    assert (evidence.blank, evidence.has_content) == (False, False)


@pytest.mark.parametrize(
    "message",
    [
        user(
            {"type": "file", "file": {"filename": "a.txt", "file_data": f"data:text/plain;base64,{ENCODED}"}}
        ),
        user({"type": "input_file", "filename": "a.txt", "file_data": ENCODED}),
        user({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": FEE}}),
        user({"type": "document", "source": {"type": "content", "content": [{"type": "text", "text": FEE}]}}),
        user(
            {"type": "search_result", "title": "A", "source": "a", "content": [{"type": "text", "text": FEE}]}
        ),
        user({"document": {"name": "a", "format": "txt", "source": {"bytes": FEE.encode()}}}),
        {"parts": [{"inlineData": {"mimeType": "text/plain", "data": ENCODED}}]},
        HumanMessage([{"type": "text-plain", "mime_type": "text/plain", "base64": ENCODED}]),
        HumanMessage([{"type": "file", "source_type": "base64", "mime_type": "text/csv", "data": ENCODED}]),
        ChatMessage(blocks=[DocumentBlock(data=FEE.encode(), document_mimetype="text/plain")]),
    ],
)
def test_an_attachment_is_read(message):
    evidence = read_chat([message])
    assert ([passage.text for passage in evidence.passages], evidence.skipped) == ([FEE], ())


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "input_file", "file_id": "file-1"},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": ENCODED}},
        {"inline_data": {"mime_type": "image/gif", "data": ENCODED}},
        {"block_type": "document", "path": __file__},
    ],
)
def test_what_cannot_be_read_is_named(block):
    evidence = read_chat([user(block, {"type": "text", "text": "What fee?"})])
    assert (evidence.blank, evidence.prompt) == (True, "What fee?")
    assert "not used as evidence" in evidence.skipped[0]


@pytest.mark.parametrize(
    "reply",
    [
        ResponseFileSearchToolCall(
            type="file_search_call",
            id="1",
            status="completed",
            queries=["$9"],
            results=[{"text": FEE, "score": 0.9}],
        ),
        {"type": "code_interpreter_call", "id": "1", "code": "9", "outputs": [{"type": "logs", "logs": FEE}]},
        assistant(
            {
                "type": "web_fetch_tool_result",
                "tool_use_id": "1",
                "content": {
                    "type": "web_fetch_result",
                    "content": {"type": "document", "source": {"type": "text", "data": FEE}},
                },
            },
            {"type": "text", "text": "It is $9."},
        ),
        {"role": "model", "parts": [{"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": FEE}}]},
        AIMessage(
            "It is $9.",
            response_metadata={
                "grounding_metadata": {"grounding_chunks": [{"retrieved_context": {"text": FEE}}]}
            },
        ),
    ],
)
def test_results_of_tools_that_the_provider_ran(reply):
    assert [message.text for message in provider_results([reply])] == [FEE]


@pytest.mark.parametrize(
    "messages", ["Hi", {"role": "user"}, ["Hi"], [{"role": "boss"}], [{"type": "humam"}], [5]]
)
def test_other_things_are_refused(messages):
    with pytest.raises(InputError, match="Pass dicts"):
        read_chat(messages)
