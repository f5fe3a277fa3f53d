"""The few phrases that can never be claims, so that no detector needs to see them.

A mistake here shows an unchecked claim. "Sure!", "Done!" and "I found nothing" all answer some question, so
they are not listed: the checker reads them, with everything else that may or may not state a fact.
"""

import re

from halluguard.text.sentence import Sentence

_LONGEST = 200  # characters
_SHORT_FORMS = {"can't": "cannot", "n't": " not", "'m": " am", "'re": " are", "'d": " would", "'ll": " will"}
_SHORT_FORM = re.compile("|".join(_SHORT_FORMS))
_CLAUSE_BREAK = re.compile(r"[,;:!?.…—–]| - | and (?=have |thank)")
_DECORATION = re.compile(r"[*_#\ufe0f😊🙂😀😄☺👋🙏]|</?[a-z]+>")

_WITH = r"with (?:that|this|anything else|(?:any |your )?questions(?: about your \w+)?)"
_HELP = rf"(?:help|assist)(?: you)?(?: {_WITH})?(?: further| today)?"
_ASK = r"(?:please |just )?(?:(?:feel free|do not hesitate) to )?(?:let (?:me|us) know|ask|reach out)"
_IF_MORE = (
    r"if (?:you (?:have|need|would like)|there(?:'s| is)) (?:any )?(?:other |more |further )?"
    rf"(?:questions|help|assistance|details|information|anything(?: else)?(?: i can {_HELP} with)?)"
)
# Each is a whole clause, in lower case, with its short forms spelled out.
_PHRASES = (
    r"(?:hello|hi|hey|welcome|good (?:morning|afternoon|evening))(?: there| again| back)?",
    r"goodbye|bye|take care|cheers|sincerely|(?:best |kind |warm )?regards|best wishes|good luck",
    r"have a (?:great|nice|good|wonderful|lovely) (?:day|evening|weekend)",
    r"(?:many )?(?:thanks|thank you)(?: (?:so|very) much| again)?"
    r"(?: for (?:asking|waiting|reaching out|getting in touch|your (?:patience|question|message)))?",
    r"you are (?:very )?welcome|my pleasure|(?:that(?:'s| is) a )?(?:great|good) question",
    r"(?:(?:i am )?(?:so |very |really )?sorry|i apologi[sz]e|(?:my )?apologies)"
    r"(?: to hear that| about that| for (?:the|any) (?:confusion|inconvenience|trouble))?",
    rf"(?:i am |i would be )?(?:happy|glad|here) to {_HELP}|glad i could help|(?:i )?hope th(?:is|at) helps",
    rf"{_ASK}(?: {_IF_MORE})?|{_IF_MORE}",
    rf"how (?:else )?(?:can|may) i {_HELP}|(?:is there )?anything else(?: i can {_HELP} with)?(?: today)?",
    r"one moment(?: please)?|let me (?:check|look that up|take a look)(?: that)?(?: for you)?",
    r"(?:but )?i (?:do not know|am not sure|cannot (?:answer|help with) that(?: from the sources)?)",
)
_PHRASE = re.compile("|".join(f"(?:{phrase})" for phrase in _PHRASES))
_ASKS_THE_USER = re.compile(r"\b(?:[Yy]our?|else|I|me)\b[^.!]*\?\W*$")
_GREETING = re.compile(
    r"(?:Hello|Hi|Hey|Dear),? (?:M[rs]s?\.? )?[A-Z][a-z]+[,!.]"
    r"|(?i:(?:best |kind |warm )?regards|(?:yours )?sincerely|best(?: wishes)?|thanks|thank you|cheers),"
    r" *\r?\n(?:The )?(?:[A-Z][a-z]+ ?){1,3}"
)
# A mark that the model gives is its own opinion, if the prompt asks it for one.
_MARK = re.compile(
    r"[*_]*(?P<label>\w+)[*_:]{1,3} (?:[\d.]{1,4}(?:/\d+|%| out of \d+)?|high|medium|low)\W*", re.I
)
_ASKS_FOR_RATING = re.compile(r"(?:^|[.!?:] |please |and )(?:rate|score|grade) ", re.I | re.M)
_ASKS_FOR_CONFIDENCE = re.compile(r"confidence:|your confidence|how (?:confident|sure) (?:are )?you", re.I)
_MARKS = {"confidence": _ASKS_FOR_CONFIDENCE, "rating": _ASKS_FOR_RATING, "score": _ASKS_FOR_RATING}
_SOURCES = r"(?:information|context|documents?|sources?|passages?|details|material|notes|text|knowledge base)"
_LACK = re.compile(  # one clause that denies knowing, finding or being told
    r"unfortunately|i am afraid|(?!.+\b(?:but|because|although|as|and|since)\b)(?:but |so |i am afraid )?(?:"
    r"(?:(?:i am )?(?:unable|not able) to|i cannot|i do not) (?:tell|say|answer|confirm|know)\b"
    rf"|i (?:have no|\w+ not (?:have|find|given|been given)|cannot find)\b.*\b{_SOURCES}\b"
    r"|there is no information|(?:nothing|no \w+) (?:was|were) (?:provided|given|shared) (?:to|with) me\b"
    rf"|the (?:\w+ )?{_SOURCES}(?: \w+){{0,3}} do(?:es)? not (?:contain|mention|say|cover|include)\b).*"
)
_ATTRIBUTED = re.compile(r"You (?:said|mentioned|were told) (?:that )?(?P<words>.{8,300}?)\.?")
_SECTION = re.compile(
    r"(?:key )?(?:answer|summary|overview|details|points|takeaways|steps|notes?|examples?|pros|cons|sources"
    r"|references|conclusion)"
)
_ASSENT = re.compile(
    r"\W*+(?:(?:yes|yeah|yep|no|nope|sure|certainly|absolutely|definitely|of course|ok|okay|correct|exactly"
    r"|right|true|false|indeed|you bet|done|all set|good news|great news|unfortunately|sadly|not|never|thing"
    r"|problem|worries|quite|at all|in short|that|it|you|we|they|there|i|am|is|are|was|were|do"
    r"|so|therefore|possible|fine|allowed|go ahead|the|short|answer"
    r"|does|did|can|cannot|could|will|wo|may|has|have|afraid|sí|sì|sim|ja|oui|nein|non|não|claro|certo"
    r"|bien sûr|natürlich|हाँ|हां|जी|नहीं|はい|いいえ|是的|不是|可以|不可以|当然)(?:n?['’]\w++)?(?!\w)\W*+)*+",
    re.IGNORECASE,
)


def is_bare_answer(text: str) -> bool:
    """Whether the text only says yes, no or "done", as "Sure!", "No, you can't." and a thumbs-up do."""
    clauses = (clause for clause in _clauses(text[:_LONGEST]) if not _PHRASE.fullmatch(clause))
    return bool((rest := " ".join(clauses)) and _ASSENT.fullmatch(rest))


def is_courtesy(text: str) -> bool:
    """Whether the text gives the user nothing that they asked for: it greets, thanks, closes or asks back."""
    if len(text) > _LONGEST:
        return False
    clauses = _clauses(text)
    return bool(_ASKS_THE_USER.search(text)) or (bool(clauses) and all(map(_PHRASE.fullmatch, clauses)))


def says_sources_lack(text: str) -> bool:
    """Whether the text says only that the sources, or the writer, have no answer. With none, that is true."""
    clauses = [clause for clause in _clauses(text[:_LONGEST]) if not _PHRASE.fullmatch(clause)]
    return len(text) <= _LONGEST and bool(clauses) and all(map(_LACK.fullmatch, clauses))


def quotes_the_user(text: str, prompt: str) -> bool:
    """Whether the text gives the user's own words back as theirs: "You said that the lid is cracked."."""
    if not (found := _ATTRIBUTED.fullmatch(text)):
        return False
    # A whole sentence of theirs, since a part of one may stand under "never" or "if".
    whole = rf"(?:^|[.!?] )(?:I was told (?:that )?)?{re.escape(found['words'])}(?:[.!]|$)"
    return re.search(whole, prompt, re.I | re.M) is not None


def makes_no_claim(sentence: Sentence, prompt: str) -> bool:
    """Whether the sentence is only a greeting, thanks, a closing, a section's name or a requested mark."""
    if len(sentence.text) > _LONGEST or sentence.kind == "table_row":
        return False
    if (mark := _MARK.fullmatch(sentence.text)) and (asks := _MARKS.get(mark["label"].lower())):
        return asks.search(prompt[-2000:]) is not None
    clauses = _clauses(sentence.text)
    is_label = sentence.kind == "heading" or sentence.text.endswith((":", "**"))
    if is_label and len(clauses) == 1 and _SECTION.fullmatch(clauses[0]):
        return True
    return bool(_GREETING.fullmatch(sentence.text)) or all(map(_PHRASE.fullmatch, clauses))


def _clauses(text: str) -> list[str]:
    text = _DECORATION.sub("", text).lower().replace("’", "'")
    spelled = _SHORT_FORM.sub(lambda found: _SHORT_FORMS[found[0]], text)
    return [clause for part in _CLAUSE_BREAK.split(spelled) if (clause := " ".join(part.split()))]
