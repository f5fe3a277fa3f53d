"""Extract an invoice, check each field, and ask again about those that the document does not support.

pip install . openai
OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none python cookbooks/structured_output.py

It needs a server that can hold a model to a JSON Schema. The hooks do all this for you.
"""

import os
from datetime import date
from typing import Any

from openai import OpenAI
from pydantic import BaseModel

from halluguard import Guard, HallucinationError
from halluguard.structured import checked_value, retry_request

DOCUMENT = """Fennimore Linen Ltd
Invoice FL-2291, issued 4 March 2025
Total due: £967.50"""
ATTEMPTS = 2


class Invoice(BaseModel):
    number: str
    issued: date
    total_pence: int
    purchase_order: str | None  # a field that may be null loses only itself when it is wrong


def main(document: str, client: OpenAI, model: str) -> None:
    guard = Guard()
    messages: list[Any] = [{"role": "user", "content": f"Extract this invoice.\n\n{document}"}]

    for _ in range(ATTEMPTS):
        reply = client.chat.completions.parse(model=model, messages=messages, response_format=Invoice)
        report = guard.check_data(reply.choices[0].message.parsed, context=document)
        for verdict in report.sentences:
            source = verdict.evidence[0].text if verdict.evidence else ""
            print(f"  [{verdict.status}] {verdict.path}: {source if verdict.ok else verdict.reason}")
        if report.ok:
            break
        messages.append({"role": "assistant", "content": report.answer})
        messages.append({"role": "user", "content": retry_request(report)})

    try:
        print(repr(Invoice.model_validate(checked_value(report))))
    except HallucinationError as error:
        print(error)


if __name__ == "__main__":
    main(DOCUMENT, OpenAI(), os.getenv("MODEL", "local"))
