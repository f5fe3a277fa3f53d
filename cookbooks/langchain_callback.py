"""A callback on an existing RAG chain: first only to watch it, then for a stream of checked text.

pip install ".[langchain]" langchain-openai
OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none python cookbooks/langchain_callback.py
"""

import os
import sys

from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_openai import ChatOpenAI

from halluguard import Verdict
from langchain_halluguard import GuardCallbackHandler

QUESTIONS = [
    "How many metres long is the Kestrel bridge?",
    "Who designed the Kestrel bridge, and what did it cost?",
]


class Archive(BaseRetriever):
    """Stands for your own retriever."""

    def _get_relevant_documents(self, query: str, **_: object) -> list[Document]:
        return [Document("The Kestrel bridge opened in 1932. It is 503 metres long.")]


def show(verdict: Verdict) -> None:
    print(f"  [{verdict.status}] {verdict.text} {verdict.reason}".rstrip())


def main(questions: list[str]) -> None:
    llm = ChatOpenAI(model=os.getenv("MODEL", "local"), temperature=0, max_completion_tokens=60)
    prompt = ChatPromptTemplate([("system", "Answer from these pages.\n\n{pages}"), ("human", "{question}")])
    pages = Archive() | (lambda documents: "\n".join(d.page_content for d in documents))
    chain = {"pages": pages, "question": RunnablePassthrough[str]()} | prompt | llm | StrOutputParser()

    for question in questions:
        print(f"\nQuestion: {question}")
        # A callback only observes, so the chain returns what the model wrote. `generator` reviews.
        raw = chain.invoke(question, {"callbacks": [GuardCallbackHandler(generator=llm, on_verdict=show)]})
        print(f"Raw: {raw}\nChecked: ", end="")
        for text in GuardCallbackHandler(generator=llm).stream(chain, question):
            print(text, end="", flush=True)
        print()


if __name__ == "__main__":
    main(sys.argv[1:] or QUESTIONS)
