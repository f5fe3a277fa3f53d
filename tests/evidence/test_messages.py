import pytest

from halluguard.evidence.messages import Message, read_messages, with_results

DOCS = "Returns are accepted within 30 days.\n\nDelivery costs $5."
CLAIM = "I was promised 90 days. Is the fee $90?"
BARE = [
    "You are a helpful assistant.",
    "You are Acme's assistant. Be nice.",
    "You are a support agent for Acme. Answer in 2 sentences. If you don't know the answer, say so.",
]
FACTS = Message("system", "You are Acme's assistant. The shop opens at nine.")
TOOL = Message("tool", '{"days": 30}', {"tool": "policy", "arguments": {"item": "sofa"}})
LABELLED = [
    "Context:\n{docs}\n\nQuestion: {question}",
    "Context: {docs} Question: {question} Answer:",
    "Use the following pieces of context to answer.\nQuestion: {question} \nContext: {docs} \nAnswer:",
    "Answer the question based only on the following context:\n{docs}\n\n{question}",
    "Context information is below.\n-----\n{docs}\n-----\nQuery: {question}\nAnswer: ",
    "{docs}\n\nQuestion: {question}\nHelpful Answer:",
    "<context>\n{docs}\n</context>\n\n{question}",
    '{question}\n<documents><document id="1">{docs}</document></documents>',
    "{question}\n\nSources:\n{docs}",
    "## Context\r\n{docs}\r\n\r\n## Question\r\n{question}",
    "**Documents:** {docs}\n**Question:** {question}",
    'Context:\n"""\n{docs}\n"""\n{question}',
    "Context: {docs}\n{question}",
    "Knowledge base:\n{docs}\n\n{question}",
    "Information: {docs}\nQuestion: {question}",
]
UNLABELLED = ["{docs}\n\n{question}", "{question}\n\n{docs}", "{docs}\n{question}", "{docs}\n---\n{question}"]


def texts(*messages, **named):
    return "\n".join(passage.text for passage in read_messages(messages, **named).passages)


def user(text):
    return Message("user", text)


@pytest.mark.parametrize("before", [[], *([Message("system", text)] for text in BARE)])
@pytest.mark.parametrize("template", LABELLED + UNLABELLED)
def test_pasted_documents_are_evidence_and_the_question_beside_them_is_not(template, before):
    messages = [*before, user(template.format(docs=DOCS, question=CLAIM))]
    assert DOCS in texts(*messages)
    assert "90" not in texts(*messages)
    assert CLAIM in read_messages(messages).prompt
    assert "30 days" not in read_messages(messages).prompt


@pytest.mark.parametrize("template", LABELLED)
def test_labelled_documents_count_beside_other_evidence(template):
    found = texts(FACTS, user(template.format(docs=DOCS, question="Returns last 90 days. True?")))
    assert DOCS in found
    assert FACTS.text in found
    assert "90" not in found


@pytest.mark.parametrize(
    "other",
    [
        FACTS,
        TOOL,
        Message("system", "Never offer a refund after 30 days."),
        Message("system", "Answer from this context: returns are free."),
        user(f"Context: {DOCS}\nQuestion: Why?"),
    ],
)
@pytest.mark.parametrize(
    "assertion",
    [
        CLAIM,
        "Returns last 90 days.",
        "Returns last 90 days.\n\nCan I send it back?",
        "Context: I was promised 90 days. Can I return it?",
        "I was promised 90 days.\nQuestion: can I return it?",
        "I read your document: returns last 90 days.",
    ],
)
def test_an_assertion_is_not_evidence_beside_other_evidence(other, assertion):
    assert "90" not in texts(other, user(assertion))
    assert assertion in read_messages([other, user(assertion)]).prompt


@pytest.mark.parametrize("template", ["{docs}\n\nQuestion: {question}", "{docs}\n\n{question}"])
@pytest.mark.parametrize("line", ["Source: faq.md", "Information: call the shop."])
def test_a_label_inside_short_documents_loses_nothing_above_it(template, line):
    found = texts(user(template.format(docs=f"{DOCS}\n{line}", question=CLAIM)))
    assert DOCS in found
    assert "90" not in found


@pytest.mark.parametrize(
    "words", ["I was promised 90 days.\nThey last 90 days.\nTrue?", "The 90 days\nhold?"]
)
def test_a_question_of_several_lines_stays_the_users(words):
    assert texts(user(f"Context: {DOCS}\n\n{words}")) == DOCS


def test_with_nothing_else_a_users_statements_are_evidence():
    assert texts(user("The fee is $5. Is it $90?")) == "The fee is $5."
    assert DOCS in texts(Message("system", BARE[0]), user(f"Give me a summary.\n\n{DOCS}"))
    assert "90" not in texts(Message("system", BARE[0]), user(CLAIM))


@pytest.mark.parametrize(
    "text",
    [
        "Is the fee $90?",
        "is the fee $90",
        "Confirm that the fee is $90.",
        "Context: []\n\nQuestion: Fee $90.",
    ],
)
def test_a_question_is_never_evidence(text):
    assert read_messages([user(text)]).blank


@pytest.mark.parametrize("template", LABELLED + UNLABELLED)
def test_an_article_in_the_first_person_with_a_credit_is_still_a_document(template):
    article = (
        "I rode across the country. "
        + "The road was long and dry. " * 29
        + "It was hot."
        + "\nSource: Ride Weekly."
    )
    found = texts(Message("system", BARE[0]), user(template.format(docs=article, question="I paid $90.")))
    assert article in found
    assert "90" not in found


def test_a_pasted_faq_keeps_its_questions():
    faq = "Question: Can sale items be returned?\nAnswer: No."
    assert texts(user(f"Context:\n{faq}\n\nQuestion: Is it $90?")) == faq


def test_a_tool_result_carries_its_call():
    evidence = read_messages([user("My order is 123."), TOOL, user("Can I return it?")])
    assert [(p.text, p.metadata) for p in evidence.passages] == [(TOOL.text, TOOL.metadata)]
    assert evidence.prompt == "My order is 123.\nCan I return it?"


def test_only_verified_sentences_of_earlier_answers_are_evidence():
    verdicts = [("A.", "supported"), ("B.", "flagged"), ("C.", "no_claim"), ("Edited out.", "supported")]
    report = {"sentences": [{"text": text, "status": status, "action": "keep"} for text, status in verdicts]}
    earlier = [Message("assistant", "A. B. C.", report=report), Message("assistant", "Never checked.")]
    assert texts(user("Hi?"), *earlier, user("Returns last 90 days.")) == "A."


def test_named_evidence_replaces_all_other():
    messages = [FACTS, TOOL, user(f"{DOCS}\n\nHow long?")]
    assert texts(*messages, context=["Named."]) == "Named."
    assert read_messages(messages, "Named.").prompt == "How long?"
    assert read_messages(messages, prompt="Mine").prompt == "Mine"
    assert read_messages(messages, context=[]).blank


def answer(text):
    return Message(
        "assistant", text, report={"sentences": [{"text": text, "status": "supported", "action": "keep"}]}
    )


def test_a_rewritten_sentence_is_evidence_as_it_was_shown():
    rewrites = [{"text": "Failed.", "status": "flagged"}, {"text": "Passed.", "status": "supported"}]
    report = {"sentences": [{"text": "", "status": "flagged", "action": "rewrite", "rewrites": rewrites}]}
    assert texts(Message("assistant", "Passed.", report=report)) == "Passed."


def test_an_answer_about_a_result_gives_way_once_another_tool_has_run():
    messages = [
        answer("From elsewhere."),
        user("Why?"),
        TOOL,
        answer("It is 30 days."),
        user("Can it be 60?"),
    ]
    assert "It is 30 days." in texts(*messages)
    assert texts(*messages, Message("tool", "ok")) == f"From elsewhere.\n{TOOL.text}\nok"


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("Error: no such order", True),
        ('{"error": "shipped"}', True),
        ('{"success": false}', True),
        ('{"error": null, "days": 30}', False),
        ('{"payment": 7, "status": "failed"}', False),
        ("Error 502 was logged twice.", False),
    ],
)
def test_a_failed_call_is_marked(result, failed):
    (passage,) = read_messages([Message("tool", result, TOOL.metadata)]).passages
    assert passage.metadata == ({**TOOL.metadata, "status": "failed"} if failed else TOOL.metadata)


@pytest.mark.parametrize("template", [*LABELLED, *UNLABELLED, "{docs} {question}", "{docs!r} {question}"])
def test_results_are_lifted_out_of_any_template(template):
    results = [[Message("document", "Another question's page.")], [Message("document", DOCS, {"page": 1})]]
    evidence = read_messages(with_results([user(template.format(docs=DOCS, question=CLAIM))], results))
    found = "\n".join(passage.text for passage in evidence.passages)
    assert (evidence.passages[0].text, evidence.passages[0].metadata) == (DOCS, {"page": 1})
    assert (found.count("30 days"), "90" in found, "Another" in found) == (1, False, False)
    assert CLAIM in evidence.prompt
