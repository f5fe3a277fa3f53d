"""A LangChain RAG chain on a local model, with every sentence checked before it is printed.

pip install ".[langchain]" langchain-huggingface
python cookbooks/langchain_rag.py "How long do I have to return a bicycle?"
"""

import sys

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_huggingface import ChatHuggingFace, HuggingFacePipeline

from halluguard import Report
from langchain_halluguard import GuardedChatModel

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGES = [
    "Unused bicycles can be returned within 30 days of delivery. Refunds go to the original payment card.",
    "Every bicycle frame has a two-year warranty. Tyres and brake pads are not covered.",
    "The workshop is open from Monday to Friday. A full service costs $80.",
    "Delivery is free for orders over $500, and takes three to five working days.",
]
QUESTIONS = ["Within how many days can a bicycle be returned?", "Who founded the workshop, and when?"]


class SharedWords(BaseRetriever):
    """Finds the two pages that share the most words with the question. Any retriever will do."""

    def _get_relevant_documents(self, query: str, **_: object) -> list[Document]:
        words = set(query.lower().strip("?").split())
        ranked = sorted(PAGES, key=lambda page: -len(words & set(page.lower().split())))
        return [Document(page) for page in ranked[:2]]


def local_model() -> BaseChatModel:
    local = HuggingFacePipeline.from_model_id(
        MODEL,
        "text-generation",
        pipeline_kwargs={"max_new_tokens": 60, "do_sample": False, "return_full_text": False},
    )
    return ChatHuggingFace(llm=local, tokenizer=local.pipeline.tokenizer)


def main(questions: list[str], chat: BaseChatModel) -> None:
    reports: list[Report] = []
    llm = GuardedChatModel(chat, on_report=reports.append)  # the one new line

    prompt = ChatPromptTemplate([("system", "Answer from these pages.\n\n{pages}"), ("human", "{question}")])
    pages = SharedWords() | (lambda documents: "\n".join(d.page_content for d in documents))
    chain = {"pages": pages, "question": RunnablePassthrough[str]()} | prompt | llm

    for question in questions:
        print(f"\nQuestion: {question}\nAnswer: ", end="")
        for chunk in chain.stream(question):
            print(chunk.text, end="", flush=True)
        print()
        for sentence in reports.pop().sentences:
            print(f"  [{sentence.status}] {sentence.text} {sentence.reason}".rstrip())


if __name__ == "__main__":
    main(sys.argv[1:] or QUESTIONS, local_model())
