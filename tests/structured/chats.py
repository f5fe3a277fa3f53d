"""Short conversations in OpenAI's form."""

import json


def user(text):
    return [{"role": "user", "content": text}]


def system(text):
    return [{"role": "system", "content": text}]


def said(text):
    return [{"role": "assistant", "content": text}]


def ran(name, arguments, result):
    """A call and its result."""
    key = f"{name}-{json.dumps(arguments)}"
    call = {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    text = result if isinstance(result, str) else json.dumps(result)
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": key, "content": text},
    ]


def faults(report):
    return list(dict.fromkeys(verdict.path for verdict in report.sentences if not verdict.ok))


ORDERS = [
    {"order_id": "A-1041", "items": [{"sku": "KT-200", "price": 129.0}, {"sku": "MG-310", "price": 18.5}]},
    {"order_id": "A-1077", "items": [{"sku": "LP-450", "price": 64.0}]},
]
SHOP = [
    *user("The kettle from order A-1041 is broken. I'm dana@example.com."),
    *ran("list_orders", {"email": "dana@example.com"}, ORDERS),
]
