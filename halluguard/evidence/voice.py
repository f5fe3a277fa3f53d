"""How a piece of a prompt speaks: it asks, instructs, speaks of its writer, or states facts."""

import re

MAX_REMARK = 600  # characters; a longer text is not the user speaking

TASK = re.compile(
    r"\b(?:summar[iy]\w*|tl;?dr|translat\w+|rewrit\w+|rephras\w+|paraphras\w+|proofread\w*|extract\w*"
    r"|classif\w+|condens\w+|shorte[nr]|simplif\w+|convert\w*|recap|(?:key|main) (?:points|takeaways)"
    r"|highlights|reword|(?:fix|correct) (?:the|my) (?:grammar|spelling|typos)|turn\b[^.\n]{1,60}\binto)\b",
    re.I,
)
"""Work that is done on a text, and that says nothing of whether the text is true."""

NAMES_TEXT = re.compile(
    r"\b(?:document|(?:note|e-?mail|letter|message|article|report|paper|abstract|contract|agreement|clause"
    r"|transcript|text|passage|log|error|invoice|statement|schedule|review|recipe|essay|draft|thread|cv"
    r"|lease|handbook)s?)\b",
    re.I,
)
"""The kinds of text that people hand over."""

POINTS_AT_TEXT = re.compile(
    r"\b(?:the following|below|above|pasted?|pastes|attached|provided|supplied|retrieved|based on"
    r"|from th(?:is|ese)|here(?: is| are|['’]s)|sql|context|documents?|passages|sources)\b",
    re.I,
)

SPEAKER = re.compile(r"\W{0,4}(?:[\d:\]]{4,9} )?\w[\w .'()]{0,30}: ")
"""The start of a line of a transcript, or of an e-mail's header."""

_LONG = re.compile(r"(?:\W*+\w++){30}")
_ABOUT_ANSWERING = re.compile(
    r"\b(?:you(?: are|['’]re) an?|assistant|answers?|questions?|respon\w+|instructions?|concise\w*|markdown"
    r"|(?:don['’]t|do not) know|words|sentences?|bullets?|paragraphs?)\b",
    re.I,
)
_COMMAND = re.compile(
    r"\W*(?:(?:can|could) you )?(?:please|answer|use|read|write|draft|list|give|tell|explain|describe|compare"
    r"|find|put|identify|analy[sz]e|review|check|make|be|keep|cite|consider|given|using|act|based on"
    r"|you are an?|your (?:task|job)|here(?: is| are|['’]s)|below|the following|context info\w+)\b",
    re.I,
)
_QUESTION = re.compile(
    r"\?[\"'”’)\]*_!]{0,4}\Z|\A(?:please )?(?:tell me|confirm|verify|check (?:if|whether|that)|I wonder)\b"
    r"|\A(?:is|are|was|do|does|did|can|could|will|should|what|when|where|who|why|how|which)"
    r"(?:['’]s)? [^.!:]*\Z",
    re.I,
)
_FIRST_PERSON = re.compile(r"\bI(?:['’]\w+)? [a-z]|\b(?:[Mm]y|me|i(?:['’]m| am| was| have))\b")
_STATES = re.compile(r"\d|\b(?:is|are|has|have|costs?|opens?|includes?|offers?|cannot|[Ww]e|[Oo]ur)\b")
_LETTER = re.compile(r"^\W{0,4}(?:(?:Hi|Hello|Dear) [A-Z][\w. ]{1,30},|From: |Subject: )", re.M)
_SETS_SCENE = re.compile(r"(?:today is|you are|you['’]re|your (?:name|tone|style|role|goal))\b", re.I)
_GAP = re.compile(r"(?<=[.?!])\s+|\n")


def sentences(text: str) -> list[str]:
    """Sentences and lines, cut roughly."""
    return [part for each in _GAP.split(text) if (part := each.strip())]


def is_long(text: str) -> bool:
    """Whether it has more words than a remark."""
    return _LONG.match(text) is not None


def asks(sentence: str) -> bool:
    return _QUESTION.search(sentence.strip()) is not None


def commands(sentence: str) -> bool:
    """Whether the sentence opens as an order to the model, or as the words that introduce a text."""
    task = TASK.search(sentence)
    return bool(_COMMAND.match(sentence) or (task and sentence.count(" ", 0, task.start()) < 4))


def is_about_job(text: str) -> bool:
    """Whether it speaks of the model's job, as the commands in a pasted manual do not."""
    return any(each.search(text) for each in (TASK, POINTS_AT_TEXT, _ABOUT_ANSWERING))


def instructs(sentence: str) -> bool:
    return commands(sentence) or is_about_job(sentence)


def is_personal(text: str) -> bool:
    """Whether the writer says something of themselves. A question or a quotation does not count."""
    unquoted = re.sub(r'["“][^"“”\n]*["”]', "", text)
    return any(_FIRST_PERSON.search(part) and not asks(part) for part in sentences(unquoted))


def has_other_voices(text: str) -> bool:
    """Whether it is a letter or a transcript, in which "I" is somebody else."""
    turns = (re.sub(r"[\W\d]", "", found[0]) for found in map(SPEAKER.match, text.splitlines()) if found)
    speakers = [name for name in turns if name not in ("Q", "A", "Section", "Rule", "Clause", "Article")]
    return _LETTER.search(text) is not None or len(set(speakers)) < len(speakers)


def states_facts(prompt: str) -> bool:
    """Whether a prompt gives facts to answer from, beside saying who the model is and how to answer."""
    parts = (clause for part in sentences(prompt) for clause in part.split(": "))
    stated = (part for part in parts if _STATES.search(part) and re.search(r"[a-z]", part))
    return any(not (instructs(part) or _SETS_SCENE.match(part)) for part in stated)
