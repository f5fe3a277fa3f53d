"""An agent loop with no framework, in which a call with an invented argument does not run.

pip install . openai
OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none python cookbooks/tool_calls.py

It needs a model that can call tools. The hooks for LangChain and LlamaIndex do all this for you.
"""

import json
import os
import sys
from typing import Any

from openai import OpenAI, pydantic_function_tool
from pydantic import BaseModel

from halluguard import Guard
from halluguard.structured import tool_error

REQUEST = "The kettle from order A-1041 arrived broken. Please refund it."
MOST_TURNS = 6


class GetOrder(BaseModel):
    """Look up an order."""

    order_id: str

    def run(self) -> dict[str, Any]:
        return {"order_id": self.order_id, "item": "glass kettle", "price": 129.0, "currency": "USD"}


class Refund(BaseModel):
    """Pay an amount back to the customer."""

    order_id: str
    amount: float

    def run(self) -> dict[str, Any]:
        return {"order_id": self.order_id, "status": "refunded", "amount": self.amount}


TOOLS: dict[str, type[GetOrder | Refund]] = {"get_order": GetOrder, "refund": Refund}


def main(request: str, client: OpenAI, model: str) -> None:
    guard, tools = Guard(), [pydantic_function_tool(tool, name=name) for name, tool in TOOLS.items()]
    messages: list[Any] = [{"role": "user", "content": request}]

    for _ in range(MOST_TURNS):
        reply = client.chat.completions.create(model=model, messages=messages, tools=tools).choices[0].message
        if not reply.tool_calls:
            print("Answer:", guard.check(reply.content or "", messages=messages).text)
            return
        results = []
        for call in (call for call in reply.tool_calls if call.type == "function"):
            name, arguments = call.function.name, call.function.arguments
            report = guard.check_call(name, arguments, messages=messages, schema=TOOLS[name])
            # Every call needs a result, or the provider refuses the history.
            if report.ok:
                result = json.dumps(TOOLS[name].model_validate_json(arguments).run())
            else:
                result = tool_error(report)
            print("Ran:" if report.ok else "Stopped:", name, arguments)
            results.append({"role": "tool", "tool_call_id": call.id, "content": result})
        messages += [reply, *results]
    print("The model did not finish.")


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]) or REQUEST, OpenAI(), os.getenv("MODEL", "local"))
