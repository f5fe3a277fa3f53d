"""Write the model-written answers in `benchmarks/answers/` as rows: each as it is, and with its error.

    python -m benchmarks.written > FILE

They are in the format of `recipe/production/`, and nothing is trained or tuned on them.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recipe.written import production_answers, unmarked

ANSWERS = Path(__file__).with_name("answers")


def rows() -> Iterator[dict[str, Any]]:
    for number, (marked, evidence, trade, kind) in enumerate(production_answers(ANSWERS), 1):
        answer, _, [((start, end), wrong, _)] = unmarked(marked)
        context = [
            {"text": passage.text, "metadata": dict(passage.metadata)} for passage in evidence.passages
        ]
        shared = {"group": trade, "task": kind, "prompt": evidence.prompt, "context": context}
        yield {"id": f"{number}-right", **shared, "response": answer, "label": 0, "spans": []}
        twin, spans = answer[:start] + wrong + answer[end:], [[start, start + len(wrong)]]
        yield {"id": f"{number}-wrong", **shared, "response": twin, "label": 1, "spans": spans}


if __name__ == "__main__":
    for row in rows():
        print(json.dumps(row))
