"""Chats and answers, as other tools log and export them."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, messages_to_dict
from langchain_core.outputs import ChatGeneration

from halluguard import Guard
from halluguard.detectors.remote.wire import decode, encode
from halluguard.evidence.passages import Passage
from halluguard.rows import Row, RowError, parse_row, read_rows
from halluguard.rows.checking import check_rows
from halluguard.testing import ScriptedDetector

SOURCE, QUESTION, ANSWER = "Returns take 30 days.", "Can I return it?", 'Yes, "within" 90 days.\nThanks!'


def said(role, content, **more):
    return {"role": role, "content": content, **more}


ASKED, REPLY = [said("system", SOURCE), said("user", QUESTION)], said("assistant", ANSWER)
COMPLETION = {"object": "chat.completion", "choices": [{"index": 0, "message": {**REPLY, "refusal": None}}]}
RESPONSE = {
    "object": "response",
    "instructions": SOURCE,
    "text": {"format": {"type": "text"}},
    "output": [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "message", **said("assistant", [{"type": "output_text", "text": ANSWER}])},
    ],
}
LANGCHAIN = [SystemMessage(SOURCE), HumanMessage(QUESTION)]
GENERATION = {"text": ANSWER, "type": "ChatGeneration", "message": dumpd(AIMessage(ANSWER))}
CALL = {"id": "c1", "type": "function", "function": {"name": "policy", "arguments": '{"days": 90}'}}
AZURE_CALL = {"type": "tool_call", "tool_call_id": "c1", "name": "policy", "arguments": {}}
LOOKUP = {"name": "policy", "inputParameters": {}, "output": SOURCE}
TEST_CASE = {"name": "a", "input": QUESTION, "actualOutput": ANSWER, "retrievalContext": [SOURCE]}
TURNS = [said("user", QUESTION, order=0), {**REPLY, "order": 1, "retrievalContext": [SOURCE]}]


def promptfoo(raw, **variables):
    return {
        "prompt": {"raw": raw, "label": "{{query}}"},
        "vars": {"answer": "The expected one.", **variables},
        "response": {"output": ANSWER, "tokenUsage": {"total": 9}},
        "testCase": {"vars": variables},
    }


RECORDS = {
    "fine-tuning": {"messages": [*ASKED, REPLY]},
    "history and answer": {"messages": ASKED, "response": ANSWER},
    "the answer twice": {"messages": [*ASKED, REPLY], "response": ANSWER},
    "a gap beside a chat": {"messages": [*ASKED, REPLY], "response": None, "context": []},
    "request and completion": {"request": {"model": "m", "messages": ASKED}, "response": COMPLETION},
    "completion with messages": {"messages": ASKED, **COMPLETION},
    "responses": {"request": {"instructions": SOURCE, "input": QUESTION}, "response": RESPONSE},
    "batch": {"custom_id": "a", "body": {"messages": ASKED}, "response": {"body": COMPLETION}},
    "anthropic": {"system": SOURCE, "messages": [ASKED[1], REPLY]},
    "azure": {"query": QUESTION, "context": SOURCE, "response": ANSWER, "ground_truth": "No."},
    "azure results": {"inputs.query": QUESTION, "inputs.context": SOURCE, "inputs.response": ANSWER},
    "azure conversation": {"conversation": {"messages": [ASKED[1], {**REPLY, "context": SOURCE}]}},
    "azure shared context": {"conversation": {"context": SOURCE, "messages": [ASKED[1], REPLY]}},
    "azure citations": {"messages": [ASKED[1], {**REPLY, "context": {"citations": [{"content": SOURCE}]}}]},
    "azure agent": {
        "query": [ASKED[1], said("assistant", [AZURE_CALL])],
        "response": [
            said("tool", [{"type": "tool_result", "tool_result": SOURCE}], tool_call_id="c1"),
            said("assistant", [{"type": "text", "text": ANSWER}]),
        ],
    },
    "langsmith openai": {"run_type": "llm", "inputs": {"messages": ASKED}, "outputs": COMPLETION},
    "langsmith responses": {"inputs": {"instructions": SOURCE, "input": QUESTION}, "outputs": RESPONSE},
    "langsmith langchain": {
        "run_type": "llm",
        "parent_run_id": "p",
        "inputs": {"messages": [list(map(dumpd, LANGCHAIN))]},
        "outputs": {"generations": [[GENERATION]]},
    },
    "langsmith constructor": {
        "inputs": {"input": messages_to_dict(LANGCHAIN)},
        "outputs": {"generations": [[dumpd(ChatGeneration(message=AIMessage(ANSWER)))]]},
    },
    "langsmith agent": {
        "run_type": "chain",
        "inputs": {"messages": [["user", QUESTION]]},
        "outputs": {"messages": [message.model_dump() for message in (*LANGCHAIN, AIMessage(ANSWER))]},
    },
    "langsmith chain": {
        "inputs": {"question": QUESTION},
        "outputs": {"answer": ANSWER, "documents": [{"page_content": SOURCE, "metadata": {}}]},
    },
    "langsmith experiment": {"inputs.query": QUESTION, "inputs.context": SOURCE, "outputs.result": ANSWER},
    "langsmith documents": {
        "inputs": {"input": QUESTION},
        "outputs": {"answer": ANSWER, "context": [dumpd(Document(SOURCE))]},
    },
    "langsmith text": {
        "inputs": {"prompts": [f"Context: {SOURCE}\nQuestion: {QUESTION}"]},
        "outputs": {"generations": [[{"text": ANSWER}]]},
    },
    "langsmith dataset": {"input_question": QUESTION, "input_context": SOURCE, "output_answer": ANSWER},
    "langfuse": {"traceId": "t", "type": "GENERATION", "input": ASKED, "output": REPLY},
    "langfuse strings": {"input": json.dumps({"messages": ASKED}), "output": json.dumps(ANSWER)},
    "langfuse trace": {"input": {"question": QUESTION, "context": [SOURCE]}, "output": ANSWER},
    "langfuse decorator": {"input": {"args": [QUESTION], "kwargs": {"context": SOURCE}}, "output": ANSWER},
    "langfuse tools": {"input": [*ASKED, said("tool", {"function": {"name": "a"}})], "output": REPLY},
    "langfuse twice encoded": {"input": ASKED, "output": json.dumps(json.dumps(ANSWER))},
    "opentelemetry": {
        "input": [
            {"role": "user", "parts": [{"type": "text", "content": QUESTION}]},
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": SOURCE}]},
        ],
        "output": [{"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]}],
    },
    "vercel": {
        "input": [
            ASKED[1],
            said("assistant", [{"type": "tool-call", "toolCallId": "c1", "toolName": "policy", "input": {}}]),
            said("tool", [{"type": "tool-result", "output": {"type": "text", "value": SOURCE}}]),
        ],
        "output": ANSWER,
    },
    "sharegpt": {
        "conversations": [
            {"from": role, "value": text}
            for role, text in [("system", SOURCE), ("human", QUESTION), ("gpt", ANSWER)]
        ]
    },
    "deepeval tools": {"input": QUESTION, "actualOutput": ANSWER, "toolsCalled": [LOOKUP]},
    "deepeval turn's tools": {"turns": [ASKED[1], {**REPLY, "toolsCalled": [LOOKUP]}]},
    "promptfoo without vars": {"prompt": {"raw": json.dumps(ASKED)}, "response": {"output": ANSWER}},
    "promptfoo": promptfoo(f"{SOURCE} {QUESTION}", query=QUESTION, context=SOURCE),
    "promptfoo chat": promptfoo(json.dumps(ASKED)),
}
DOCUMENTS = {
    "azure item": {"item": {"query": QUESTION, "context": SOURCE, "response": ANSWER}},
    "azure sample": {"item": {"query": QUESTION, "context": SOURCE}, "sample": {"output_text": ANSWER}},
    "a chat": [*ASKED, REPLY],
    "rows with a role": [{**said("user", "Hi"), **RECORDS["azure"]}],
    "chats": [[*ASKED, REPLY]],
    "evals": {"object": "list", "data": [{"sample": {"input": ASKED, "output": [REPLY]}}]},
    "a page": {"data": [RECORDS["langfuse"]], "meta": {"page": 1}},
    "deepeval": {"testRunData": {"testCases": [TEST_CASE], "conversationalTestCases": []}},
    "deepeval chat": {"testRunData": {"testCases": [], "conversationalTestCases": [{"turns": TURNS}]}},
    "promptfoo": {
        "results": {"version": 3, "prompts": [{"raw": "{{query}}"}], "results": [RECORDS["promptfoo"]]},
        "config": {"tests": [{"vars": {"answer": "The expected one."}}]},
    },
}


@pytest.fixture
def read(tmp_path):
    def read(*records, **options):
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
        return list(read_rows(tmp_path / "log.jsonl", **options))

    return read


def assert_is_the_answer(rows):
    [row] = rows
    assert isinstance(row, Row), str(row)
    assert (row.response, row.prompt) == (ANSWER, QUESTION)
    [passage] = row.context
    assert SOURCE in passage.text
    assert "type" not in passage.text  # a wrapper would be read as a record


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_is_read_from_json_and_from_a_table_of_json_cells(read, name, tmp_path):
    record = RECORDS[name]
    assert_is_the_answer(read(record))
    cells = {key: v if isinstance(v, str | None) else json.dumps(v) for key, v in record.items()}
    pq.write_table(pa.Table.from_pylist([cells]), tmp_path / "log.parquet")
    with (tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([cells, cells.values()])
    assert_is_the_answer(read_rows(tmp_path / "log.parquet"))
    assert_is_the_answer(read_rows(tmp_path / "log.csv"))


@pytest.mark.parametrize("name", DOCUMENTS)
def test_rows_are_found_inside_a_document(name, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(DOCUMENTS[name], indent=2))
    assert_is_the_answer(read_rows(tmp_path / "run.json"))


CHAT = [
    said("user", QUESTION),
    said("assistant", "Let me look.", tool_calls=[CALL]),
    said("tool", SOURCE, tool_call_id="c1"),
    said("assistant", "It takes 90 days."),
    said("user", "And the fee?"),
    said("assistant", None, tool_calls=[{**CALL, "id": "c2"}]),
    said("tool", "The fee is 5 euros.", tool_call_id="c2"),
    said("assistant", "It is 5 euros."),
]


def test_each_answer_has_only_what_came_before_it_and_nothing_that_the_model_wrote(read):
    rows = read({"id": "a", "messages": CHAT})
    assert [(row.id, row.response, [p.text for p in row.context], row.calls_tool) for row in rows] == [
        ("a#1", "Let me look.", [], True),
        ("a#2", "It takes 90 days.", [SOURCE], False),
        ("a#3", "", [SOURCE], True),
        ("a#4", "It is 5 euros.", [SOURCE, "The fee is 5 euros."], False),
    ]
    assert len({row.group for row in rows}) == 1
    assert not any(turn.lacks_report for turn in rows[-1].turns)


def test_a_logged_call_and_a_label_are_about_the_last_answer_alone(read):
    for record in ({"input": CHAT[:-1], "output": CHAT[-1]}, {"messages": CHAT, "label": 0}):
        assert [row.response for row in read(record)] == ["It is 5 euros."]


def test_added_documents_leave_each_turn_with_its_passage():
    row = parse_row({"messages": CHAT}).with_documents((Passage("A."),))
    results = [turn for turn in row.turns if turn.role == "tool"]
    assert [row.context[turn.passage].text for turn in results] == [SOURCE, "The fee is 5 euros."]


def test_steps_of_a_trace_that_answer_nobody_are_left_out(read):
    steps = [
        {"run_type": "retriever", "inputs": {"query": "a"}, "outputs": {"documents": []}},
        {"run_type": "chain", "parent_run_id": "p", "inputs": {}, "outputs": {"output": "a"}},
        {"traceId": "t", "type": "TOOL", "input": "a", "output": "b"},
    ]
    assert_is_the_answer(read(*steps, RECORDS["langfuse"]))
    assert read(steps[1], columns={"response": "outputs.output"})[0].response == "a"
    assert read({"trace_id": "t", "type": "event", "response": "a"})[0].response == "a"


def test_a_root_that_adds_nothing_to_its_call_of_a_model_is_left_out(read):
    root = {
        "trace_id": "t",
        "run_type": "chain",
        "inputs": {"input": QUESTION},
        "outputs": {"output": ANSWER},
    }
    call = {**RECORDS["langsmith openai"], "trace_id": "t"}
    assert_is_the_answer(read(root, call))
    assert_is_the_answer(read(call, root))
    assert_is_the_answer(read({**root, "child_runs": [call]}))
    assert_is_the_answer(read({"input": QUESTION, "output": None, "observations": [RECORDS["langfuse"]]}))
    assert len(read({**root, "outputs": {"output": "Something else."}}, call)) == 2
    assert len(read(root, {**call, "trace_id": "other"})) == 2


def test_the_arguments_of_a_logged_call_are_checked(read):
    def refund(order):
        arguments = json.dumps({"order_id": order, "method": "CARD_77"})
        return {"type": "function_call", "call_id": order, "name": "refund", "arguments": arguments}

    schema = {"type": "object", "properties": {"method": {"type": "string", "enum": ["CARD_77"]}}}
    asked = said("user", "Please refund order A-1001.")
    search = {"type": "web_search_call", "action": {"query": "B-2002"}}
    chats = [
        [refund("A-1001")],
        [search, said("assistant", "One moment."), refund("A-1001"), refund("B-2002")],
    ]
    tools = [{"type": "function", "name": "refund", "parameters": schema}]
    rows = read(*({"messages": [asked, *chat], "tools": tools} for chat in chats))
    assert [(row.response, len(row.calls)) for row in rows] == [("", 1), ("One moment.", 2)]
    rows = decode(list[Row], encode(rows))  # as an audit's workers get them
    good, bad = (report for _, report in check_rows(Guard(detector=ScriptedDetector("ZEBRA")), rows))
    assert (good.ok, bad.ok, bad.text) == (True, False, "One moment.")
    assert [verdict.path for verdict in bad.sentences if not verdict.ok] == ["/order_id"]


def test_a_structured_answer_is_kept_whole(read):
    data = {"answer": "Yes.", "days": 90}
    records = {"response": json.dumps(data)}, {"output": {"days": 90}}
    assert [json.loads(row.response) for row in read(*records)] == [data, {"days": 90}]


def test_a_chat_under_another_name(read):
    assert_is_the_answer(read({"log": {"dialog": [*ASKED, REPLY]}}, columns={"messages": "log.dialog"}))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"q": "secret", "out": {"reply": "secret"}}, "are: q, out.reply. Name the right one with --column"),
        ({"question": "secret", "choices": ["secret"]}, "`choices` is empty or not a string"),
        ({"data": [{"reply": "secret"}]}, "are: data[].reply."),
        ({"inputs": {"q": "secret"}, "outputs": {"reply": "secret"}}, "are: inputs.q, outputs.reply."),
        ({"messages": [said("user", "secret")]}, "no assistant's turn"),
        ({"messages": [said("customer", "secret")]}, "no list of chat messages"),
        ({"messages": [said("customer", "secret"), REPLY], "response": "a"}, "`messages[0]` is not a chat"),
        ({"messages": [said("user", "secret"), "secret"]}, "`messages[1]` is not a chat message"),
        ({"run_type": "llm", "inputs": {"messages": CHAT[:-1]}, "outputs": None}, "`outputs` is empty"),
        ({**promptfoo("secret"), "response": {"error": "secret"}}, "`response` is empty"),
    ],
)
def test_what_has_no_answer_is_an_error(read, record, message):
    [error] = read(record)
    assert message in str(error)
    assert "secret" not in str(error)


KEYS = [
    "messages",
    "input",
    "output",
    "outputs",
    "prompt",
    "raw",
    "role",
    "content",
    "type",
    "context",
    "system",
]
VALUES = st.recursive(
    st.sampled_from(
        [None, 1, "user", "assistant", "tool_call", '"', "[1]", REPLY, ASKED[1], CHAT[1], CHAT[2]]
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_any_record_gives_rows_or_our_errors(tmp_path_factory, record):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_text(json.dumps(record))
    assert all(isinstance(row, RowError) or isinstance(row.response, str) for row in read_rows(path))
