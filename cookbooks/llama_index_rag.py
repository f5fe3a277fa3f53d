"""A LlamaIndex query engine on a local server, with every sentence checked before it is printed.

pip install ".[llamaindex]" llama-index-llms-openai-like
OPENAI_BASE_URL=http://127.0.0.1:8080/v1 python cookbooks/llama_index_rag.py "What does a service cost?"
"""

import os
import re
import sys

from llama_index.core.base.response.schema import StreamingResponse
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode
from llama_index.llms.openai_like import OpenAILike

from llama_index_halluguard import GuardedQueryEngine

PAGES = {
    "returns": "Unused bicycles can be returned within 30 days. Refunds go to the original payment card.",
    "warranty": "Every frame has a two-year warranty. Tyres and brake pads are not covered.",
    "workshop": "The workshop is open from Monday to Friday. A full service costs $80.",
}
QUESTIONS = [
    "Within how many days can bicycles be returned?",
    "Who founded the workshop, and in which year?",
    "Do you sell canoes?",
]


class Keywords(BaseRetriever):
    """Finds the pages that hold a long word of the question. Any retriever or index will do."""

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        words = re.findall(r"\w{5,}", query_bundle.query_str.lower())
        found = [name for name, page in PAGES.items() if any(word in page.lower() for word in words)]
        return [NodeWithScore(node=TextNode(id_=name, text=PAGES[name])) for name in found]


def main(url: str, questions: list[str]) -> None:
    llm = OpenAILike(
        model="local", api_base=url, api_key="none", is_chat_model=True, temperature=0, max_tokens=60
    )
    engine = RetrieverQueryEngine.from_args(Keywords(), llm=llm, streaming=True)
    guarded = GuardedQueryEngine(engine, redact=False)  # the one new line; `redact` hides what was withheld

    for question in questions:
        print(f"\nQuestion: {question}\nAnswer: ", end="")
        response = guarded.query(question)
        assert isinstance(response, StreamingResponse) and response.metadata is not None
        response.print_response_stream()
        print()
        for sentence in response.metadata["halluguard"]["sentences"]:  # whole, now that the stream has ended
            note = ", ".join(sentence["node_ids"]) or sentence["reason"]
            print(f"  [{sentence['status']}] {sentence['text']} ({note})")


if __name__ == "__main__":
    main(os.environ.get("OPENAI_BASE_URL") or sys.exit(__doc__), sys.argv[1:] or QUESTIONS)
