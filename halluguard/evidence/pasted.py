"""Taking a user's message apart, where a template or the user has put documents beside the question.

The user speaks at the start or the end of a message, or under a label. All between is kept whole.
"""

import re
from dataclasses import dataclass

from halluguard.evidence.voice import (
    MAX_REMARK,
    NAMES_TEXT,
    SPEAKER,
    TASK,
    asks,
    commands,
    instructs,
    is_about_job,
    is_long,
    is_personal,
    sentences,
    states_facts,
)

_MAX_LEAD = 2000  # characters of instructions above the documents

_SOURCES = r"(?:context|doc(?:ument)?|source|passage|excerpt|snippet|article|text|transcript|result)s?"
_LABEL_START = r"(?:^|(?<=[.?!] ))[ \t#*\[]{0,8}"
_LABEL_END = r"[*\]]{0,2}(?::\*{0,2}|[ \t]?\r?$)"
# A label, a tag, a fence or a line that ends in a colon: each announces that a document follows.
_FRAME = re.compile(
    rf"""{_LABEL_START}(?P<label>(?:\w+\ )?{_SOURCES}|knowledge\ base|information|facts){_LABEL_END}
      | ^[ \t]{{0,8}}(?P<tag><[a-z][^<>\n]{{0,300}}>|```|\"\"\"|'''|[-=]{{3}}|\#+\ |\[\d+]|{_SOURCES}\ \d+:)
      | (?:^|(?<=[.?!]\ ))(?P<lead_in>[^\n:.?!]{{0,200}}):(?=\s)""",
    re.I | re.M | re.X,
)
_CLOSER = re.compile(r"""</[\w-]+>|```|\"\"\"|'''|^[-=]{3,}|(?<=[.?!])["”](?!\S)""", re.M)
_QUESTION_LABEL = re.compile(
    rf"(?i:{_LABEL_START}(?:(?:user|customer|original)(?:'s)? )?"
    rf"(?:question|query|task|request|instruction){_LABEL_END})"
    r"(?!\s*(?:SELECT|WITH|MATCH)\b)"
    r"|(?<=\s)Q(?:uestion)?:|<(?:user_)?(?:question|query)>",
    re.M,
)
_LABELS_SOURCES = re.compile(rf"\b(?:{_SOURCES}|knowledge base|information)\W*\Z|\A\W*{_SOURCES}[ >]", re.I)
_CHUNK = re.compile(
    rf"^\W{{0,4}}(?:\[\d+] |<{_SOURCES} \w+=|{_SOURCES} \d+\W|(?:title|source|url): )", re.I | re.M
)
_ANSWER_CUE = re.compile(
    r"(?<!\S)[#*]{0,4} ?(?:\w+ )?(?:Answer|Response|Summary|Assistant|A):\*{0,2}\Z|#+ Response\Z"
)
_INTRODUCES = re.compile(
    r"below (?:is|are)|(?=.*\banswer)(?!here\b).*\b(?:context|text|below|following|this|documents?)\b", re.I
)
_QUESTION_END = re.compile(r"</(?:user_)?(?:question|query)>")
_ANSWERED = re.compile(r"^\W{0,8}(?:Answer|A):\W{0,8}\w", re.M)
_PARAGRAPH, _LINE, _SENTENCE = map(
    re.compile, (r"\n\s*\n", r"(?<=[^a-z,:\s])\s?\n|\n(?=[A-Z])", r"(?<=[.?!]) ")
)
_LAST_SPEAKER = re.compile(r"\n(?:Q|User|Human|Customer): (?=.*\Z)")


@dataclass(frozen=True, slots=True)
class Parts:
    """A user's message, taken apart. Whether `documents` count is decided in `handover`."""

    documents: str
    words: str  # the user's own
    lead: str  # what stands above the documents
    framed: bool  # whether a label, a tag or a fence sets the documents apart
    labelled: bool  # whether that frame calls them sources, as "Context:" does
    templated: bool  # whether a template's words stand around them, such as a closing "Answer:"


def take_apart(text: str, *, has_task: bool = False) -> Parts:
    """`has_task` says that the system prompt asks for work on whatever the user sends."""
    text = text.strip()
    if cue := _ANSWER_CUE.search(text, max(len(text) - 30, 0)):
        text = _LAST_SPEAKER.sub("\nQuestion: ", text[: cue.start()].rstrip())
    label = _question_label(text)
    lead, documents, framed = _split_lead(text[: label.start()] if label else text)
    if not label:
        cut = _tail_start(documents, lead, framed, has_task)
        documents, words = documents[:cut], f"{lead}\n{documents[cut:].strip()}"
    else:
        words = _QUESTION_END.sub("", text[label.end() :]).strip()
        if not (framed and documents) and (frame := _frame_after_question(words)):
            documents, words = f"{documents}\n{words[frame.start() :]}", words[: frame.start()]
            lead, framed = f"{lead}\n{frame[0]}", True
    if not re.search(r"\w", _CLOSER.sub("", _FRAME.sub("", documents[:_MAX_LEAD]))):
        documents = ""
    orders = (line for line in sentences(lead) if commands(line) and len(line.split()) > 3)
    is_query = re.search("SQL|SELECT ", lead + documents[:20])
    templated = bool(cue or is_query) or any(_INTRODUCES.match(line) for line in orders)
    templated |= len(_CHUNK.findall(documents)) > 1
    labelled = framed and any(map(_LABELS_SOURCES.search, (lead[-40:], documents[:40].partition("\n")[0])))
    return Parts(documents.strip(), words.strip(), lead.strip(), framed, labelled, templated)


def _question_label(text: str) -> re.Match[str] | None:
    """The label of the user's question. One that is answered below, or is inside a tag, is a document's."""
    labels = list(_QUESTION_LABEL.finditer(text))
    if not labels:
        return None
    first, last = labels[0], labels[-1]
    lead, above, framed = _split_lead(text[: first.start()])
    if not above and not framed and _frame_after_question(text[first.end() :].strip()):
        return first
    below = _QUESTION_END.sub("", text[last.end() :])
    closer = _CLOSER.search(below)
    is_enclosed = closer and closer[0].replace("/", "").rstrip(">") in text[: last.start()]
    runs_on = len(below) > MAX_REMARK and (TASK.search(lead) or (not framed and "\n\n" in below.strip()))
    return None if is_enclosed or runs_on or _ANSWERED.search(below) else last


def _frame_after_question(text: str) -> re.Match[str] | None:
    for frame in _FRAME.finditer(text, 0, _MAX_LEAD):
        if frame.start() and (frame["label"] or "SQL" in frame[0] or text[frame.start() - 1] == "\n"):
            return None if _ANSWERED.match(frame[0] + text[frame.end() : frame.end() + 20]) else frame
    return None


def _split_lead(text: str) -> tuple[str, str, bool]:
    """What introduces the documents, the rest, and whether a frame stands between them."""
    frames = (frame for frame in _FRAME.finditer(text, 0, _MAX_LEAD) if _announces(frame))
    frame = next(frames, None)
    if frame and _is_users(text[: frame.start()]):
        cut = frame.start() if frame["tag"] else frame.end()
        return text[:cut], text[cut:].strip(), True
    framed = bool(frame and (frame["label"] or "<" in frame[0]))
    for separator in (r"\A.+\s*\n\s*\n", r"\n\s*\n", r"\n", r"(?<=[.?!]) ", r"\Z"):
        if not (gap := re.search(separator, text[:_MAX_LEAD])):
            continue
        lead, is_paragraph = text[: gap.end()], gap[0].count("\n") > 1
        edge = sentences(lead)[-1 if is_paragraph else 0 :]  # a document may start on the same line
        if _is_users(lead, is_paragraph=is_paragraph) and all(map(_addresses, edge)):
            return lead, text[gap.end() :], framed or (lead.endswith("\n") and bool(TASK.search(lead)))
    return "", text, framed


def _announces(frame: re.Match[str]) -> bool:
    """Words before a colon announce a document if they command, are a short heading, or mention a text."""
    if (words := frame["lead_in"]) is None:
        return True
    ends_line = frame.string[frame.end()] in "\r\n"
    is_heading = len(words.split()) < 3 and not is_personal(frame.string[: frame.start()])
    if is_personal(words) and (
        words.endswith((" this", " says")) or NAMES_TEXT.search(words)
    ):  # "I was sent this:"
        return True
    return (commands(words) and words.strip("*# ") != "Answer") or (
        ends_line and (is_heading or instructs(words))
    )


def _is_users(text: str, *, is_paragraph: bool = True) -> bool:
    """Whether the text only instructs or asks. In a paragraph of its own, a short remark will do too."""
    parts = sentences(text)
    if not parts or parts[0][0] == "{" or (SPEAKER.match(parts[0]) and not _addresses(parts[0])):
        return not parts
    if len(text) <= MAX_REMARK and "\n\n" not in text.strip():
        if asks(parts[-1]) and (is_paragraph or not is_long(text)):
            return True
        if is_paragraph and not is_long(text) and any(map(_addresses, parts)):
            return True
    is_orders = 2 * sum(map(instructs, parts)) >= len(parts) and commands(parts[0])
    return is_orders and is_about_job(text) and not states_facts(text)


def _addresses(sentence: str) -> bool:
    """Whether it may be said to the model. A line of a transcript is not."""
    if SPEAKER.match(sentence):
        return bool(TASK.match(sentence))
    return is_personal(sentence) or asks(sentence) or instructs(sentence)


def _tail_start(body: str, lead: str, framed: bool, has_task: bool) -> int:
    """Where the user speaks again after the documents. A document too may end in a question."""
    start = max(len(body) - _MAX_LEAD, 0)
    closed = max((closer.end() for closer in _CLOSER.finditer(body, start)), default=0)
    if framed and closed and _is_users(body[closed:]):
        return closed
    has_spoken = has_task or bool(TASK.search(lead)) or any(map(asks, sentences(lead)))
    for separator in (_PARAGRAPH,) if has_spoken else (_PARAGRAPH, _LINE, _SENTENCE):
        cut = max((gap.end() for gap in separator.finditer(body, start)), default=0)
        tail, is_paragraph = body[cut:], separator is _PARAGRAPH
        if is_paragraph and _LINE.search(tail) and not is_personal(sentences(tail)[0]):
            continue  # the question follows the last document on the very next line
        stands_apart = is_paragraph or (separator is _LINE and framed)
        if cut and _is_users(tail, is_paragraph=stands_apart) and not (has_spoken and is_personal(tail)):
            return cut
    return len(body)
