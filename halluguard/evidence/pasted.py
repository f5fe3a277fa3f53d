"""Telling pasted documents from the user's own words, where a template has put both in one message.

Nothing in a message says who wrote which part, so this reads the layout. Naming the evidence is exact.
"""

import re
from dataclasses import dataclass
from enum import IntEnum

from halluguard.text.split.splitter import split

_REMARK_LENGTH = 600  # characters; a longer text in the first person is taken for a document

_NOUN = r"(?:context|doc(?:ument)?|source|passage|excerpt|snippet|article|text|search[ _]result|transcript)s?"
_TASK = r"(?:summari[sz]e|translate|rewrite|paraphrase|proofread)"
_VERB = (
    rf"(?:{_TASK}|answer|respond|reply|use|read|consider|write|explain|describe|cite|quote|keep|be|act|help)"
)
_OPENING = r"(?:^|(?<=[.?!] ))[ \t#*]{0,8}"

_TAG = re.compile(rf"<(/?)((?:[a-z]{{1,12}}_)?{_NOUN})(?: [^<>\n]{{0,300}})?>", re.I)
_DOCUMENT_LABEL = re.compile(
    rf"""{_OPENING}(?:
        (?:(?:retrieved|relevant|supporting|reference)\ )?{_NOUN}(?:\ \d{{1,3}})?\*{{0,2}}(?::\*{{0,2}}|\r?$)
      | (?:knowledge\ base|information|facts)\*{{0,2}}:\*{{0,2}}
      | context\ information\ is\ below\.
      | (?:please\ )?{_TASK}\b[^:\n]{{0,100}}:(?!\S)
      | (?:please\ )?(?:{_VERB}|using|given|based\ on|here\ is|here\ are)\b
        [^:\n.?]{{0,100}}\b{_NOUN}\b[^:\n.?]{{0,60}}:(?!\S)
    )""",
    re.I | re.M | re.X,
)
_WEAK_LABEL = re.compile(r"\W*(?:source|information|facts)\W*", re.I)  # documents have these lines too
_QUESTION_LABEL = re.compile(
    rf"(?i:{_OPENING}(?:(?:user|customer)(?:'s)? )?(?:question|query)\*{{0,2}}(?::\*{{0,2}}|\r?$))"
    r"|(?<=\s)(?:Question|Query):|^(?:Q|User|Customer):|<(?:question|query)>",
    re.M,
)
_ANSWER_CUE = re.compile(r"(?:(?:^|(?<=\s))(?:Helpful )?(?:Answer|A|Assistant):|</(?:question|query)>)\Z")
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|(?:told|promised|gave|offered|quoted|charged|sent|owe) me)\b")
_ASKS = re.compile(r"\?[\"'”’)\]*_!]{0,4}\Z")
_UNMARKED_QUESTION = re.compile(
    r"(?:is|are|was|were|do|does|did|can|could|will|would|should|has|have|what|when|where|who|why|how|which)\b",
    re.I,
)
_REQUEST = re.compile(
    r"(?:please )?(?:tell me|confirm|verify|check (?:if|whether|that)|explain|I wonder)\b", re.I
)
_PERSONA = re.compile(r"you(?: are|'re|’re) [^,:;]{1,100}(?:, [a-z]+[^,:;]{0,60}){0,3}\Z", re.I)
_DIRECTIVE = re.compile(
    rf"(?:please |always |never |only |just |do not |don't )?(?:{_VERB}|if|when|you|your|using|given|"
    r"based?|say|make|provide|give|think|avoid|follow|stay)\b",
    re.I,
)
_ABOUT_ANSWERING = re.compile(
    rf"\b(?:{_NOUN}|answers?|questions?|respon\w+|repl\w+|information|concise\w*|brief\w*|short|"
    r"polite\w*|helpful|friendly|honest|accurate|truthful|tone|markdown|english|step by step|sentences?|"
    r"nice|kind|courteous|respectful|professional|clear|precise|know|guess|make \w+ up)\b",
    re.I,
)
_DETAIL = re.compile(r"\d(?!\d{0,3}(?:-\d)? (?:words|sentences?|bullet|paragraphs?|lines))|:\s*\S|@")


class Layout(IntEnum):
    """How clearly a message sets documents apart."""

    PLAIN = 0  # not at all
    PARAGRAPHS = 1  # paragraphs, with a question before or after them
    LABELLED = 2  # by a label or a tag


@dataclass(frozen=True, slots=True)
class Parts:
    """A user's message, taken apart. Under `Layout.PLAIN`, `documents` is just the message's statements."""

    layout: Layout
    documents: str
    words: str


def take_apart(text: str) -> Parts:
    """Find the documents in a user's message, and the user's own words."""
    text = text.strip()
    tail = max(len(text) - 20, 0)
    if cue := _ANSWER_CUE.search(text, tail):
        text = text[: cue.start()].rstrip()
    if parts := _tagged(text) or _labelled(text):
        return parts
    documents, words = _peel_question(text, "\n\n")
    if words and not is_personal(documents) and (statements := _statements(documents)):
        return Parts(Layout.PARAGRAPHS, statements, words)
    return Parts(Layout.PLAIN, _statements(_above_question(text) or text), text)


def only_instructs(text: str) -> bool:
    """Whether a prompt only says who the model is and how to answer, and so gives no facts to answer from."""
    return all(
        not _DETAIL.search(s.text)
        and (s.kind == "heading" or _PERSONA.match(s.text) or _directs_answering(s.text))
        for s in split(text)
    )


def is_personal(text: str) -> bool:
    """Whether a short text opens as someone speaking of themselves, after any line that introduces it."""
    if len(text) > _REMARK_LENGTH:
        return False
    first, _, rest = text.lstrip().partition("\n")
    if rest and first.rstrip().endswith(":"):
        first = rest.lstrip().partition("\n")[0]
    return _FIRST_PERSON.search(first) is not None


def _directs_answering(sentence: str) -> bool:
    return bool(_DIRECTIVE.match(sentence) and _ABOUT_ANSWERING.search(sentence))


def _tagged(text: str) -> Parts | None:
    """Documents run from the first opening tag to the last closing one."""
    tags = list(_TAG.finditer(text))
    if len(tags) < 2 or tags[0][1] or not tags[-1][1]:
        return None
    outside = f"{text[: tags[0].start()]}\n{text[tags[-1].end() :]}"
    label = _QUESTION_LABEL.search(outside)
    words = outside[label.end() :] if label else outside
    return Parts(Layout.LABELLED, text[tags[0].end() : tags[-1].start()].strip(), words.strip())


def _labelled(text: str) -> Parts | None:
    label = _DOCUMENT_LABEL.search(text)
    if label and _is_inside_document(label):
        label = None
    questions = list(_QUESTION_LABEL.finditer(text))
    if label and questions and questions[0].end() <= label.start():
        documents, words = text[label.end() :], text[questions[0].end() : label.start()]
    elif questions:  # the last one, as pasted FAQs have such labels too
        documents, words = (
            text[label.end() if label else 0 : questions[-1].start()],
            text[questions[-1].end() :],
        )
        if not label and (is_personal(documents) or only_instructs(documents)):
            return None
    elif label:
        body = text[label.end() :].strip()
        if is_personal(body) and "\n" not in body and not re.search(_TASK, label[0], re.I):
            return None  # "Context: I was promised 90 days."
        documents, words = _peel_question(body, "\n\n" if "\n\n" in body else "\n")
        if not words and _is_the_users(body):
            documents, words = _statements(body), body
        words = f"{text[: label.end()]}\n{words}"
    else:
        return None
    return Parts(Layout.LABELLED, documents.strip(), words.strip())


def _is_inside_document(label: re.Match[str]) -> bool:
    """Such as the "Source:" under an article."""
    if label.start() > max(_REMARK_LENGTH, len(label.string) // 2):
        return True
    above = label.string[: label.start()]
    return bool(_WEAK_LABEL.fullmatch(label[0])) and not (
        only_instructs(above) or _is_the_users(above) or _QUESTION_LABEL.search(above)
    )


def _peel_question(text: str, separator: str) -> tuple[str, str]:
    """Take off the last and the first block, where the user speaks. Returns the rest, then those blocks."""
    if "\r\n" in text:
        separator = separator.replace("\n", "\r\n")
    blocks, words = text.split(separator), []
    for end in (-1, 0):
        if len(blocks) > 1 and _is_the_users(blocks[end]):
            words.append(blocks.pop(end))
            if end == -1 and (above := _above_question(words[0])):
                blocks.append(above)
                words[0] = words[0][len(above) :].lstrip()
    return separator.join(blocks), "\n".join(reversed(words))


def _above_question(block: str) -> str:
    """The last document, where a template has put the question on the very next line."""
    lines = block.splitlines(keepends=True)
    while lines and _is_the_users(lines[-1]):
        lines.pop()
    above = "".join(lines).rstrip()
    runs_on = above[-1:].isalpha() or above.endswith((",", ":"))
    return "" if runs_on or any(map(is_personal, lines)) else above


def _is_the_users(block: str) -> bool:
    """It ends in a question, or is a remark in the first person that quotes nobody."""
    if is_personal(block) and not any(mark in block for mark in '"“'):
        return True
    return any(_is_question(sentence.text) for sentence in split(block)[-1:])


def _is_question(sentence: str) -> bool:
    unmarked = _UNMARKED_QUESTION.match(sentence) and not sentence.endswith((".", "!", ":"))
    return bool(unmarked or _REQUEST.match(sentence) or _ASKS.search(sentence[-5:]))


def _statements(text: str) -> str:
    """The text without its questions, which support nothing."""
    kept, end = [], 0
    for sentence in split(text):
        if _is_question(sentence.text):
            kept.append(text[end : sentence.start])
            end = sentence.end
    return "".join([*kept, text[end:]]).strip()
