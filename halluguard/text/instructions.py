"""Commands, and the warnings and conditions that they rest on."""

import re

_START = r"(?:<[^<>]*>|[\W_])*+(?:(?:please|first|now|next|simply|just|always),? |to [^,]{1,60}, )?"
_NO_VERB = (
    r"in|on|at|by|for|from|with|if|when|once|after|before|as|all|both|of|is|are|but|and|so|yes|only|enjoy"
    r"|\w+(?:ing|ly|ed|[^s]s)"
)
_IMPERATIVE = (  # a common verb, or any word that is followed by its object
    r"(?:you (?:can|should|must|may|need to) \w+|run|use|press|hold|click|tap|select|turn|go|call|wait|take"
    rf"|add|make sure|back up|(?!(?:{_NO_VERB})\b)[a-z]++(?= (?:the|an?|your|it|them|this|all)\b| `))\b"
)
_COMMAND = re.compile(_START + _IMPERATIVE, re.IGNORECASE)
_PRELUDE = (
    r"(?:(?:if|when|unless|once|after)\b[^,]{0,200}, |(?:then|otherwise|afterwards?|and|but|so),? ){0,3}"
)
_ORDER = re.compile(rf"{_START}{_PRELUDE}(?!(?:warning|caution|note|it|th\w+)\b){_IMPERATIVE}", re.IGNORECASE)
_WARNING = re.compile(
    r"\b(?:warning|caution|danger\w*|be (?:careful|aware|undone|lost|deleted)|beware|irreversibl\w|will lose"
    r"|wipes|will wipe|erases?|destroys?|deletes|permanently(?! closed)|back ?up\b.*\b(?:first|before)"
    r"|before (?:you )?(?:do|run|start|begin|continu|proceed)\w*"
    r"|th(?:is|at)(?: \w+){0,2} (?:delete|overwrites?|removes?|drops?)"
    r"|(?:never|not|don['’]t|only) (?:do|run|use|try|attempt|proceed|continue)"
    r" (?:this|these|that|it|the following|if|when|unless|until|after))\b|⚠",
    re.IGNORECASE,
)
_URGENT = r"(?:do not|don['’]t|never|warning|caution|danger|seek|call|ring|contact|evacuate)\b(?! `)"
_CAUTION = re.compile(  # an order that protects, whatever its condition
    rf"{_START}{_PRELUDE}(?:please |you (?:must|should) )?(?:{_URGENT}|(?:not|avoid|stop|wear|be careful"
    r"|(?:keep|stay) (?:\w+ ){0,2}(?:away|out|off|clear)|consult|see (?:a|your)|check with|unplug|back up"
    r"|follow your|\w+ (?:a backup|to (?:the )?(?:A&E|ER|hospital)))\b(?! `))",
    re.IGNORECASE,
)
_HAZARD = re.compile(
    r"\b(?<!no )(?<!non-)(?<!not )(?:(?:must|should)(?: not|n['’]t| never)|(?:un|not |\w+n['’]t )safe|hazard"
    r"|risk|harm(?!less)|fatal|deadly|toxic|poison|overdos|burns?\b|fire\b|flammable|explo[ds]|shock|injur"
    r"|allerg|chok|bleed|drows|pregnan|emergenc)",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    rf"\W*+(?:only )?(?:if|when|unless|once)\b[^,]{{1,200}}, (?:then )?{_IMPERATIVE}"
    rf"|\W*+(?:first,? {_IMPERATIVE}|make sure|ensure)"
    rf"|{_START}{_IMPERATIVE}.*\b(?:first\W*$|only (?:if|when|after)\b)",
    re.IGNORECASE,
)
_QUALIFIER = re.compile(
    r"\b(?:no|not|never|cannot|avoid|except|exclu\w+|prohibited|forbidden|banned)\b"
    r"|\b(?:unless|only|if|when)\b|n['’]t\b",
    re.IGNORECASE,
)
_FOLLOWS_ON = re.compile(
    r"(?:<[^<>]*>|[\W_])*+(?:(?:and |only |(?:you|it) (?:\w+ ){1,2})?(?:then|otherwise|afterwards?)|next,"
    rf"|(?:now|next|finally),? {_IMPERATIVE}|you can now|the (?:former|latter)|the other|others"
    r"|as a result,|if (?:so|not),|(?:once|when|after) (?:done|finished|(?:that|this|it)\b[^,]{0,12}),"
    r"|the same (?:applies|goes|is)|in (?:that|which|this) case|(?:to do|doing) (?:so|this|that)"
    r"|luego|después|dann|danach|ensuite|puis|depois|poi|फिर|その後|然后)(?![a-z])",
    re.IGNORECASE,
)


def is_bare_code(text: str) -> bool:
    return bool(re.fullmatch(r"`[^`]+`\.?|\$ \w.*", text))


def is_command(text: str) -> bool:
    """Whether the sentence tells the user to do something."""
    return bool(_COMMAND.match(text)) or is_bare_code(text)


def warns(text: str) -> bool:
    return bool(_WARNING.search(text))


def cautions(text: str) -> bool:
    """Whether it keeps the user from harm. "Then open the case, but be careful" does not."""
    names_harm = warns(text) or _HAZARD.search(text)
    return bool(_CAUTION.match(text) or (names_harm and not _ORDER.match(text)))


def is_urgent(text: str) -> bool:
    """Whether it forbids, or sends for help, and so does no harm even without its lead-in."""
    return bool(re.match(rf"\W*{_URGENT}", text, re.IGNORECASE))


def sets_terms(text: str) -> bool:
    """Whether it says when, or with what care, the commands after it may be carried out."""
    return warns(text) or bool(_CONDITION.match(text))


def qualifies(lead_in: str) -> bool:
    """Whether what stands under this lead-in means something else without it, as under "Never mix:"."""
    return warns(lead_in) or bool(_QUALIFIER.search(lead_in))


def follows_on(text: str) -> bool:
    """Whether it opens with a word such as "Then" or "Otherwise", which leans on the very sentence before."""
    return bool(_FOLLOWS_ON.match(text))
