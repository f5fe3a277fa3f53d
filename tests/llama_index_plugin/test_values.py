"""Tool calls and structured output, on scripted models."""

import json

import pytest
from llama_index.core import PromptTemplate
from llama_index.core.agent import AgentWorkflow, FunctionAgent, ReActAgent, ToolCallResult
from llama_index.core.callbacks import CallbackManager, CBEventType, LlamaDebugHandler
from llama_index.core.llms import ChatMessage, ChatResponse
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.program import FunctionCallingProgram, LLMTextCompletionProgram
from llama_index.core.tools import FunctionTool
from pydantic import BaseModel

from halluguard import HallucinationError
from halluguard.policy import FALLBACK
from halluguard.structured import is_tool_error
from llama_index_halluguard import GuardedLLM, GuardedQueryEngine
from tests.llama_index_fakes import RETURNS, ScriptedLLM, always, call, query_engine, quoting_guard

ORDER = "Order A-1042 holds a lamp. Its price is $129."
ASKED = "Please refund order A-1042."


def guarded(llm, on_flag="drop", **options):
    return GuardedLLM(llm, guard=quoting_guard(on_flag=on_flag), **options)


def test_a_legacy_function_call_is_checked_too():
    class Legacy(ScriptedLLM):
        def _parts(self, messages, kwargs):
            fields = {"function_call": {"name": "refund", "arguments": '{"order_id": "A-1024"}'}}
            yield ChatResponse(message=ChatMessage(role="assistant", additional_kwargs=fields), delta="")

    with pytest.raises(HallucinationError, match="/order_id"):
        guarded(Legacy(""), "raise").chat([ChatMessage(role="user", content=ASKED)])


class Shop:
    """An agent of either kind. Each step of its script is a tool's name and arguments, or an answer."""

    def __init__(self, kind, streaming):
        self.kind, self.streaming, self.ran = kind, streaming, []
        self.memory = ChatMemoryBuffer.from_defaults(token_limit=10_000)

    def agent(self, *steps, **options):
        def refund(order_id: str, amount: float) -> str:
            """Refund an order."""
            self.ran.append(amount)
            return RETURNS

        def look_up(order_id: str) -> str:
            """Find an order."""
            self.ran.append(order_id)
            return ORDER

        self.model = ScriptedLLM(*map(self.reply, steps))
        llm = guarded(self.model, **options)
        return self.kind(llm=llm, tools=[refund, look_up], system_prompt="Help.", streaming=self.streaming)

    def reply(self, step):
        if self.kind is FunctionAgent:
            return step if isinstance(step, str | list) else [call(step[0], **step[1])]
        if isinstance(step, str):
            return f"Thought: I know.\nAnswer: {step}"
        return (
            f"Thought: The next Action: {step[0]} it.\nAction: {step[0]}\nAction Input: {json.dumps(step[1])}"
        )

    async def run(self, *steps, asked=ASKED, **options):
        return str(await self.agent(*steps, **options).run(asked, memory=self.memory))


LOOK_UP = ("look_up", {"order_id": "A-1042"})


def refund(amount):
    return "refund", {"order_id": "A-1042", "amount": amount}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("kind", [FunctionAgent, ReActAgent])
class TestAgents:
    @pytest.fixture
    def shop(self, kind, streaming):
        return Shop(kind, streaming)

    async def test_an_invented_argument_gets_a_tool_error_and_the_model_tries_again(self, shop):
        reports = []
        assert await shop.run(LOOK_UP, refund(219), refund(129), RETURNS, on_report=reports.append) == RETURNS
        assert shop.ran == ["A-1042", 129]
        *_, asked, error = shop.model.requests[2][0]
        assert error.content.removeprefix("Observation: ").startswith("Error: this call was not run.")
        assert "/amount" in error.content
        assert "not found" not in error.content
        assert "Error" not in repr(asked)
        assert "219" not in error.content
        assert [[v.path for v in report.sentences if not v.ok] for report in reports[:3]] == [
            [],
            ["/amount"],
            [],
        ]

    async def test_retries_are_bounded(self, shop):
        assert await shop.run(LOOK_UP, *[refund(219)] * 9) == FALLBACK
        assert (shop.ran, len(shop.model.requests)) == (["A-1042"], 4)

    @pytest.mark.parametrize("options", [{"on_flag": "report"}, {"exempt": ["refund"]}])
    async def test_what_is_not_stopped(self, shop, options):
        await shop.run(refund(219), RETURNS, **options)
        assert shop.ran == [219]

    async def test_raise(self, shop):
        with pytest.raises(HallucinationError, match="/amount"):
            await shop.run(refund(219), on_flag="raise")
        assert shop.ran == []

    async def test_a_result_of_an_earlier_turn_still_counts(self, shop):
        await shop.run(LOOK_UP, "Hello!")
        await shop.run(refund(129), RETURNS, asked="Go ahead.")
        assert shop.ran == ["A-1042", 129]

    async def test_an_agents_output_rests_on_its_tools(self, shop):
        agent = shop.agent(LOOK_UP, "Hello!")
        agent.output_cls, script = Order, shop.model.script
        output = [call("Order", order_id="A-1042", price=129, shipping_fee=17)]
        shop.model.script = lambda texts: output if "<current_conversation>" in texts[-1] else script(texts)
        result = await agent.run(ASKED)
        assert result.structured_response == {"order_id": "A-1042", "price": 129, "shipping_fee": None}


async def test_the_other_calls_of_the_turn_run_and_each_has_its_result():
    shop = Shop(FunctionAgent, True)
    both = [call("refund", **refund(219)[1]), call("look_up", **LOOK_UP[1])]
    handler = AgentWorkflow([shop.agent(both, "Hello!")]).run(ASKED, memory=shop.memory)
    results = [event async for event in handler.stream_events() if isinstance(event, ToolCallResult)]
    await handler
    assert shop.ran == ["A-1042"]
    failed = {result.tool_id: result.tool_output.is_error for result in results}
    assert failed == {"call-refund": True, "call-look_up": False}
    _, asking, *answers, _ = shop.memory.get_all()
    assert asking.blocks == both
    stopped = {
        m.additional_kwargs["tool_call_id"]: is_tool_error(m.content) for m in shop.model.requests[1][0][-2:]
    }
    assert stopped == failed
    assert {message.additional_kwargs["tool_call_id"] for message in answers} == failed.keys()


def test_no_part_of_a_stream_offers_a_call_before_its_verdict():
    llm = guarded(always([call("refund", amount=219), "Hello! ", "Hello!"]))
    calls = [
        llm.get_tool_calls_from_response(part)
        for part in llm.stream_chat([ChatMessage(ORDER, role="system")])
    ]
    assert "refund" not in [each.tool_name for found in calls for each in found]


def test_predict_and_call_has_no_model_to_tell():
    tool = FunctionTool.from_defaults(
        lambda amount: pytest.fail("It ran."), name="refund", description="Pay."
    )
    with pytest.raises(HallucinationError, match="/amount"):
        guarded(always([call("refund", amount=219)])).predict_and_call([tool], ASKED)


@pytest.mark.parametrize(
    ("result", "text", "failed"),
    [
        (
            """meta=None content=[TextContent(type='text', text='{"price": 129}')] is_error=False""",
            '{"price": 129}',
            0,
        ),
        ("meta=None content=[TextContent(type='text', text='No order')] is_error=True", "No order", 1),
        ("Error executing tool refund: no such order", "Error executing tool refund: no such order", 1),
    ],
)
def test_an_mcp_result_is_read_as_its_text_and_a_failure_is_known(result, text, failed):
    llm = guarded(always(RETURNS))
    asking = ChatMessage(role="assistant", blocks=[call("refund", amount=219)])
    answer = ChatMessage(result, role="tool", additional_kwargs={"tool_call_id": "call-refund"})
    llm.chat([ChatMessage(ASKED), asking, answer])
    (passage,) = llm._hook.guard.detector.evidence[0].passages
    assert (passage.text, "status" in passage.metadata) == (text, failed)


class Order(BaseModel):
    """An order."""

    order_id: str
    price: float
    shipping_fee: float | None = None


TEMPLATE = PromptTemplate("Context: {context_str}\nQuestion: {query_str}")
GIVEN = {"context_str": ORDER, "query_str": "Which order?"}


async def last(stream):
    return [part async for part in await stream][-1]


WAYS = {
    "predict": lambda llm: llm.structured_predict(Order, TEMPLATE, **GIVEN),
    "apredict": lambda llm: llm.astructured_predict(Order, TEMPLATE, **GIVEN),
    "stream": lambda llm: next(llm.stream_structured_predict(Order, TEMPLATE, **GIVEN)),
    "astream": lambda llm: last(llm.astream_structured_predict(Order, TEMPLATE, **GIVEN)),
    "structured_llm": lambda llm: llm.as_structured_llm(Order).chat([ChatMessage(ORDER, role="system")]).raw,
    "function program": lambda llm: FunctionCallingProgram.from_defaults(Order, prompt=TEMPLATE, llm=llm)(
        **GIVEN
    ),
    "text program": lambda llm: LLMTextCompletionProgram.from_defaults(
        output_cls=Order, prompt=TEMPLATE, llm=llm
    )(**GIVEN),
    "engine": lambda llm: query_engine(llm, ORDER, output_cls=Order).query("Which order?").response,
    "structured engine": lambda llm: (
        query_engine(llm.as_structured_llm(Order), ORDER).query("Which?").response
    ),
    "guarded engine": lambda llm: (
        GuardedQueryEngine(query_engine(llm.unguarded, ORDER, output_cls=Order), guard=llm._hook.guard)
        .query("Which order?")
        .response
    ),
}


@pytest.mark.parametrize("way", WAYS)
class TestStructuredOutput:
    async def ask(self, way, *replies, **options):
        replies = [{"order_id": "A-1042", **fields} for fields in replies]
        replies = [json.dumps(each) if way == "text program" else [call("Order", **each)] for each in replies]
        self.model = ScriptedLLM(*replies)
        result = WAYS[way](guarded(self.model, **options))
        return await result if hasattr(result, "__await__") else result

    async def test_a_right_object_is_untouched(self, way):
        assert await self.ask(way, {"price": 129}) == Order(order_id="A-1042", price=129)

    async def test_a_bad_value_becomes_null(self, way):
        assert await self.ask(way, {"price": 129, "shipping_fee": 17}) == Order(order_id="A-1042", price=129)

    async def test_a_bad_value_that_is_required_is_an_error(self, way):
        with pytest.raises(HallucinationError, match="/price"):
            await self.ask(way, {"price": 219})

    async def test_report_changes_nothing(self, way):
        assert (await self.ask(way, {"price": 219}, on_flag="report")).price == 219

    async def test_repair_asks_again(self, way):
        if way != "guarded engine":  # it cannot
            assert (await self.ask(way, {"price": 219}, {"price": 129}, on_flag="repair")).price == 129
            assert "/price" in self.model.requests[1][0][-1].content


def test_a_withheld_field_reaches_no_callback_of_the_guarded_model():
    llm = guarded(always([call("Order", order_id="A-1042", price=129, shipping_fee=17.35)]))
    llm.callback_manager = CallbackManager([debug := LlamaDebugHandler(print_trace_on_end=False)])
    list(FunctionCallingProgram.from_defaults(Order, prompt=TEMPLATE, llm=llm).stream_call(**GIVEN))
    heard = repr([event.payload for event in debug.get_events(CBEventType.LLM)])
    assert ("'price': 129" in heard, "17.35" in heard) == (True, False)


def test_a_call_can_skip_the_check_of_its_output():
    llm, skip = guarded(always([call("Order", order_id="B-7", price=219)])), {"halluguard": {"skip": True}}
    assert llm.structured_predict(Order, TEMPLATE, **GIVEN, **skip).price == 219
    assert llm.as_structured_llm(Order).chat([ChatMessage(ASKED)], **skip).raw.price == 219
