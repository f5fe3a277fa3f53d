"""From a decoded record to its rows: one, or one for each answer in a chat."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from halluguard.errors import InputError
from halluguard.evidence.chat import read_chat, translate
from halluguard.evidence.passages import read_evidence
from halluguard.hooks.options import tool_named
from halluguard.rows.columns import Columns, unknown_columns
from halluguard.rows.json_rows import ONE_A_LINE
from halluguard.rows.labels import is_labelled, with_labels
from halluguard.rows.logs import called_tools, find_chat, offered_tools, with_inner_columns
from halluguard.rows.row import Record, Row, RowError
from halluguard.rows.traces import OUTPUTS, by_trace, is_inner_step, is_model_call
from halluguard.rows.turns import Answer, read_answers, roles


def parse_records(records: Iterable[Record], columns: Columns) -> Iterator[Row | RowError]:
    for steps in by_trace(records):
        if isinstance(steps[0], RowError):
            yield steps[0]
        elif len(steps) == 1:
            yield from parse_record(*steps[0], columns)
        else:
            yield from _parse_trace(steps, columns)


def _parse_trace(steps: list[Any], columns: Columns) -> Iterator[Row | RowError]:
    """A root is left out if it has no output, or repeats a model's answer without its evidence."""
    found = [(fields, row) for where, fields in steps for row in parse_record(where, fields, columns)]
    written = {
        row.response.strip() for fields, row in found if is_model_call(fields) and isinstance(row, Row)
    }
    for fields, row in found:
        if isinstance(row, Row):
            adds_nothing = row.evidence.blank and row.response.strip() in written
        else:
            adds_nothing = bool(written) and not any(map(fields.get, OUTPUTS))
        if is_model_call(fields) or not adds_nothing:
            yield row


def parse_record(where: str, record: object, columns: Columns) -> Iterator[Row | RowError]:
    """A step of a trace that answers nobody, such as a call of a tool, has no rows."""
    if isinstance(record, list) and find_chat(record):
        record = {"messages": record}
    if not isinstance(record, Mapping):
        yield RowError(where, f"The row is not a JSON object. {ONE_A_LINE}")
        return
    name = None
    try:
        has_own_column = "response" in columns.mapping or {*columns.find(record, "response")} - OUTPUTS
        if is_inner_step(record) and not has_own_column:
            return
        record = with_inner_columns(record)
        name = _id(columns.value(record, "id"))
        fields = columns.pick(record)
        answers = list(_answers(record, fields, columns))
        if labelled := is_labelled(fields):  # labels can only be about the text of one answer
            answers = [answer for answer in answers if answer.text or not answer.calls][-1:]
        for number, answer in enumerate(answers, 1):
            row = _row(answer, record, fields, where, where if name is None else name)
            row = row if labelled else _with_calls(row, answer, record)
            if len(answers) > 1:
                row = replace(row, id=f"{row.id}#{number}", where=f"{where}#{number}", group=where)
            yield with_labels(row, fields) if columns.labels else row
    except InputError as error:
        yield RowError(where, str(error), name)


def _row(
    answer: Answer, record: Mapping[Any, Any], fields: Mapping[str, Any], where: str, name: str | int
) -> Row:
    results = translate(called_tools(record))
    messages, context = (*(answer.after or ()), *results) or answer.after, fields["context"]
    if messages and read_evidence(context).blank:
        context = None
    elif results:
        context = read_evidence(context).passages + read_chat(results).passages
    evidence = read_chat(messages, context, fields["prompt"])
    return Row(
        answer.text,
        evidence.passages,
        evidence.prompt,
        name,
        where=where,
        turns=evidence.turns,
        skipped=evidence.skipped,
        calls_tool=bool(answer.calls),
    )


def _with_calls(row: Row, answer: Answer, record: Mapping[Any, Any]) -> Row:
    """A tool's description gives the choices and defaults of its arguments, which need no other source."""
    tools = (tool_named(call.name, {"tools": offered_tools(record)}) for call in answer.calls)
    return replace(row, calls=answer.calls, tools=tuple(filter(None, tools)))


def _answers(record: Mapping[Any, Any], fields: Mapping[str, Any], columns: Columns) -> Iterator[Answer]:
    """Beside a reply, `messages` is its history. Without one, every answer in `messages` counts."""
    history, reply = fields["messages"] or [], fields["response"]
    if isinstance(reply, str):
        if not history or not reply.strip():
            return iter([Answer(reply)])
        if [answer.text.strip() for answer in read_answers(history, len(history) - 1)] == [reply.strip()]:
            return read_answers(history, len(history) - 1)  # the log has the answer in both places
        reply = [{"role": "assistant", "content": reply}]
    if reply:
        asked = [index for index, role in enumerate(roles(reply)) if role == "user"]
        if asked:  # an agent gave back its whole state
            return read_answers(reply, asked[-1])
        return read_answers([*history, *reply], len(history))
    speakers = roles(history)
    if column := next(iter(columns.find(record, "response")), None):
        if speakers[-1:] != ["assistant"]:
            hint = unknown_columns(record) if record[column] else "Give the answer's text there."
            raise InputError(f"`{column}` is empty or not a string. {hint}")
    elif not history:
        raise InputError(
            f"`response` is missing, and there is no list of chat messages. {unknown_columns(record)}"
        )
    elif "assistant" not in speakers and "call" not in speakers:
        raise InputError(f"The messages have no assistant's turn. {unknown_columns(record)}")
    return read_answers(history)


def _id(value: object) -> str | int | None:
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise InputError("`id` is neither a string nor a whole number. Make it one, or leave it out.")
    return value
