import datetime
import itertools
import json
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
from langchain_core.documents import Document
from pydantic import BaseModel

from halluguard.errors import InputError
from halluguard.evidence import passages
from halluguard.evidence.passages import Evidence, Passage, read_evidence


class Node:
    """The parts of a LlamaIndex node that are read."""

    def __init__(self):
        self.metadata = {"title": "Fees", "internal": "x"}
        self.excluded_llm_metadata_keys = ["internal"]

    def get_content(self):
        return "The fee is $5."


@pytest.mark.parametrize(
    "document",
    [
        Document("The fee is $5.", metadata={"title": "Fees"}),
        Document("The fee is $5.", metadata={"title": "Fees"}).model_dump(),
        {"text": "The fee is $5.", "metadata": {"title": "Fees"}},
        Node(),
        SimpleNamespace(node=Node(), score=0.3),
    ],
)
def test_documents_keep_the_metadata_that_the_model_saw(document):
    expected = (Passage("The fee is $5.", {"title": "Fees"}),)
    assert read_evidence(document).passages == read_evidence([document]).passages == expected


def test_each_item_is_one_passage_so_that_indices_match():
    evidence = read_evidence(iter(["a", "", {"prix": "5 €"}, None, [1, 2]]), "Why?")
    assert [p.text for p in evidence.passages] == ["a", "", '{"prix": "5 €"}', "null", "[1, 2]"]
    assert evidence.prompt == "Why?"


@pytest.mark.parametrize("record", [{"text": "Great", "stars": 5}, {"id": 7, "text": "Great"}, {"text": 5}])
def test_a_record_with_a_text_field_loses_nothing(record):
    assert json.loads(read_evidence(record).passages[0].text) == record


def test_values_that_tools_return_become_json():
    class Order(BaseModel):
        due: datetime.date

    @dataclass
    class Price:
        amount: Decimal

    found = read_evidence([Order(due=datetime.date(2024, 5, 1)), Price(Decimal("1.50"))])
    assert [p.text for p in found.passages] == ['{"due": "2024-05-01"}', '{"amount": "1.50"}']


@pytest.mark.parametrize("context", [None, "", " \n", "[]", "{}", "null", [], {}, [""], [[], {}], "\u200b"])
def test_blank(context):
    assert read_evidence(context, "The fee is $5.").blank


@pytest.mark.parametrize("context", ["0", "nullify", ["", "x"], {"orders": []}, "✅"])
def test_not_blank(context):
    assert not read_evidence(context).blank


def test_ready_evidence_keeps_its_prompt_unless_given_another():
    ready = Evidence((Passage("a"),), "old")
    assert read_evidence(ready) is ready
    assert read_evidence(ready, "new") == Evidence(ready.passages, "new")


@pytest.mark.parametrize(
    ("context", "message"),
    [(b"x", "bytes"), (5, "int"), ({"a"}, "set"), (["a", Path("a")], r"context\[1\]"), (object(), "Pass a")],
)
def test_other_things_are_refused(context, message):
    with pytest.raises(InputError, match=message):
        read_evidence(context)


def test_endless_context_and_a_wrong_prompt_are_refused(monkeypatch):
    monkeypatch.setattr(passages, "MAX_PASSAGES", 5)
    loop = []
    loop.append(loop)
    for arguments in [(itertools.repeat("a"),), (loop,), ("a", ["Why?"])]:
        with pytest.raises(InputError):
            read_evidence(*arguments)
