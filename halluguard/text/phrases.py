"""The stock phrases and words of talk that states nothing.

Patterns read one clause in lower case, without punctuation and with contractions spelled out.
"""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


LINKS = _words(
    """a an the this these those some any my your our its their his her me you i it them us we of on in for
    to at by from with within into about regarding concerning and or as per more other another further else
    such"""
)
# A verb makes a statement of a topic, unless the topic is an indirect question ("whether it is free").
VERBS = _words(
    """is are was were be been has have had do does did can could will would should may must not no that"""
)
ASKING = _words("whether if what which when where who why how")
REASONS = _words(
    """because since but although though so therefore however while unless except besides beyond"""
)

# What an answer calls itself and its parts.
PARTS = _words(
    """summary answer response overview outline explanation description breakdown comparison list table
    guide step instruction direction tip way method detail information info point example result finding
    takeaway highlight difference similarity option suggestion recommendation note recap rundown version
    draft code"""
)
SECTIONS = PARTS | _words(
    """introduction conclusion background context question source reference citation passage document
    ingredient pros cons advantage disadvantage benefit drawback risk feature specification requirement
    prerequisite price pricing cost fee plan policy term condition hour location address contact review
    rating service amenity menu symptom cause treatment diagnosis prevention dosage effect history timeline
    installation setup usage configuration troubleshooting limitation warning faq resource tool material
    preparation analysis name type item value date time status category total quantity amount product
    parameter default field eligibility shipping delivery return refund warranty payment availability
    atmosphere ambiance feedback tl dr tldr part"""
)
GENERIC = PARTS | _words(
    """article news text story passage document documentation source context data json format record
    material question request query topic subject matter issue problem word sentence paragraph bullet less
    fewer under brief short quick concise simple basic general main key important relevant specific exact
    precise objective possible detailed additional enough sufficient clear definitive complete accurate
    reliable final next side given provided available following above below structured retrieved supplied
    shared based solely only requested asked found know need looking mean like want today moment time now
    right here there bit little anything something everything particular local business customer
    understanding attempt related using explicitly directly specifically currently knowledge base
    approximately around length limit"""
)
# What an assistant may ask for, or offer to do, without taking anything for granted.
ASKABLE = GENERIC | _words(
    """order account number name email address id date model product item plan version device error message
    booking reservation reference city country location size kind type one help assist explain check look up
    try again search continue proceed start clarify referring interested trying using have get see go over
    through walk happen happened prefer mind status support team"""
)
# What an agent says that it will consult, or do with it.
CONSULTED = ASKABLE | _words(
    """tool function calculator database system web internet api current latest first quickly work out fetch
    retrieve calculate answer policy price forecast record history tracking availability result"""
)
# These promise something even when they are only asked about.
PROMISES = _words(
    """free discount credit voucher coupon bonus upgrade complimentary unlimited guaranteed waive waived"""
)

_VERY = r"(?:(?:so|very|really|truly|terribly|always|more than|completely|totally|sincerely) ){0,2}"
_THAT = r"(?:that|this|it|these|those)"
_HELP = rf"(?:help|assist)(?: you)?(?: out| further)?(?: with (?:{_THAT}|anything(?: else)?))?(?: today)?"
_TROUBLE = (
    r"(?:(?:the|any|this|that|your|my) )?(?:\w+ and )?(?:inconvenience|confusion|trouble|frustration|"
    r"mistake|error|"
    r"misunderstanding|mix up|wait|delay|loss|experience|concerns?|situation|issue|problem|oversight)"
    r"(?: (?:this|that|it|i) (?:may have |has |might have )?caused?(?: you)?| caused)?"
)
_FEELING = (
    r"(?:frustrating|difficult|stressful|upsetting|annoying|disappointing|confusing|hard|worrying|tough)"
)
_SOURCES = (
    r"(?:(?:the|these|those|this|my|our|your) )?(?:(?:given|provided|available|retrieved|supplied|above|"
    r"three|"
    r"structured) ){0,2}(?:passages?|documents?|documentation|docs|sources?|context|"
    r"information|texts?|articles?|data|materials?|records?|knowledge base|search results|excerpts?)"
    r"(?: (?:you |i was |that were )?(?:provided|given|shared|supplied)| available(?: to me)?| i have|"
    r" above)?"
)
_MORE = (
    r"(?:you have|you need|you would like|you want|there is|there are) (?:(?:any|some) )?"
    r"(?:(?:other|more|further|additional|follow up) )?(?:questions?|concerns?|help|assistance|"
    r"information|details|"
    r"clarification|anything(?: else| more| further)?|something else)(?: (?:that )?(?:i can (?:help|"
    r"assist)(?: you)?"
    r" with|i can do(?: for you)?|you need|you would like to know))?"
)
_IF_MORE = (
    rf"(?:if|should) {_MORE}(?: or (?:if {_MORE}|concerns|requests|(?:need|would like) (?:\w+ )?"
    r"(?:help|assistance|information|details|clarification|anything else)))?"
)
_ASK_ME = (
    r"(?:please |just )?(?:(?:feel free|do not hesitate) to )?"
    r"(?:let (?:me|us) know|ask(?: me)?|reach out|get in touch)(?: any ?time| again)?"
)

ASSENT = _any_of(r"sure(?: thing)?|certainly|of course|absolutely|ok(?:ay)?|all ?right|no problem|no worries")
"""Politeness after a request, but a "yes" after a question of fact."""

FILLER = _any_of(
    r"first|unfortunately|however|therefore|so|well|hmm+|oh|ah|also|and|but|thus|please|again|note",
    r"in that case",
    rf"(?:based (?:solely |only )?on|according to|from|in|using) {_SOURCES}(?: in json format)?(?: alone)?",
    r"to (?:answer your question|summari[sz]e|sum up|help you better)|in (?:summary|short|conclusion)",
)
"""Says nothing, and needs another clause beside it."""

COURTESY = _any_of(
    r"(?:hello|hi|hey|greetings|welcome|good (?:morning|afternoon|evening|day))(?: there| again| back|"
    r" everyone)?",
    r"(?:i am|as) an? (?:ai|virtual)(?: assistant| language model)?",
    r"good ?bye|bye(?: for now)?|take care|cheers|(?:best|kind|warm) (?:regards|wishes)|(?:good|best of)"
    r" luck|enjoy",
    r"(?:have|enjoy) (?:a|an|your|the rest of your) (?:(?:great|nice|good|wonderful|lovely|safe|fantastic) )?"
    r"(?:day|evening|weekend|trip|flight|stay|meal|one)|happy (?:cooking|baking|coding|travels|shopping)",
    r"(?:many )?(?:thanks|thank you)(?: (?:so|very) much| a lot| again)?(?: for (?:asking|waiting|"
    r"reaching out"
    r"(?: to us)?|getting in touch|contacting (?:us|me)|letting (?:me|us) know|clarifying|confirming|sharing"
    rf"(?: {_THAT})?|pointing {_THAT} out|(?:your|the) (?:patience|question|message|understanding|feedback|"
    r"interest|time|clarification|details|information|inquiry)(?: and understanding)?))?",
    rf"you are {_VERY}(?:most )?welcome|(?:it is |it was )?my pleasure|got it|understood|i see|noted",
    r"(?:that is |this is |what )?(?:an? )?(?:really |very )?(?:great|good|excellent|interesting) question",
    r"i appreciate your (?:patience|question|understanding|feedback)|(?:it is )?(?:nice|good)"
    r" to (?:meet|hear from) you",
    rf"(?:(?:i|we) (?:am|are) )?{_VERY}sorry(?: (?:for|about) (?:{_TROUBLE}|{_THAT}))?|i am afraid",
    rf"(?:(?:i|we) {_VERY}apologi[sz]e|(?:my |our )?apologies)(?: for (?:{_TROUBLE}|{_THAT}))?",
    rf"(?:i am )?{_VERY}(?:sorry|glad|happy)(?: to hear)?(?: that)?(?: about {_TROUBLE}|"
    rf" {_THAT} (?:helped|happened)|"
    r" i could help| you are (?:having|experiencing|going through|dealing with) (?:trouble|problems|"
    r"issues|this))?",
    rf"i {_VERY}(?:can )?(?:understand|see|imagine|know)(?: {_TROUBLE}| how you feel| how {_FEELING} {_THAT} "
    rf"(?:is|must be|can be)| (?:that )?{_THAT} (?:is|must be|can be) {_FEELING})?(?: for you)?",
    rf"{_THAT} (?:sounds|must be) {_VERY}{_FEELING}",
    rf"(?:i )?hope (?:{_THAT}|th(?:is|e) (?:information|answer|summary)) (?:helps|helped|(?:is|was)"
    r" (?:helpful|useful)|"
    r"answers your question|clears things up)",
    rf"(?:(?:i am|i would be|i will be) )?{_VERY}(?:happy|glad|here) to {_HELP}|i can (?:certainly |"
    rf"definitely )?{_HELP}",
    rf"(?:let me|i will) (?:{_HELP}|check|see|explain|take a look|look into {_THAT}|look {_THAT} up|"
    rf"check(?: on)? {_THAT}|break {_THAT} down|find out)(?: for you)?",
    r"(?:just )?(?:one|a) (?:moment|second)(?: please)?|here you (?:go|are)|let us (?:get started|"
    r"take a look|begin)",
    rf"{_ASK_ME}(?: {_IF_MORE}| how i can {_HELP})?|{_IF_MORE}(?: {_ASK_ME})?",
    rf"(?:how|what else) (?:else )?(?:can|may) i {_HELP}(?: with)?(?: today)?|what can i (?:do for you|"
    r"help you with)(?: today)?",
    r"how are you(?: doing)?(?: today)?|does (?:that|this) (?:help|make sense|answer your question)",
    rf"(?:is there )?anything else(?: (?:that )?i can (?:{_HELP} with|do for you)| you (?:need|"
    r"would like to know))?(?: today)?",
    r"(?:please|you (?:may|might) (?:want|wish) to|i (?:would )?(?:recommend|suggest)) (?:contact|"
    r"consult|ask|"
    r"reach(?:ing)? out to|check(?:ing)? with)(?:ing)? (?:an? |your |our |"
    r"the )?(?:customer )?(?:support|service|doctor|"
    r"pharmacist|professional)(?: team)?(?: for (?:more |further )?(?:help|information|details|assistance))?",
)

_CANNOT = r"(?:can not|could not|(?:am|was|were|are) (?:unable|not able) to)"
_NOT = r"(?:do|does|did) not (?:(?:explicitly|directly|specifically|clearly|seem to|appear to) )?"
_DETAIL = (
    r"(?:information|details?|answer|data|context|mention|instructions|summary|response|anything|advice)"
)
_SUCH = (
    r"(?:(?:an?|any|the|that|this|enough|sufficient|specific|exact|definitive|relevant|more|further|clear|"
    r"accurate) ){0,3}"
)

REFUSAL = _any_of(
    rf"(?:(?:i|we) {_CANNOT}|(?:it is )?(?:unable|not possible|impossible) to|can not) (?:\w+ly )?"
    r"(?:answer|(?:find|locate)(?! (?:your|an? (?!answer|mention)))|determine|say|tell|confirm|verify|"
    rf"help|assist|(?:provide|give|offer)(?: you)? {_SUCH}{_DETAIL})\b",
    rf"i {_NOT}(?:know|(?:find|see)(?! (?:your|an? (?!answer|mention)))|(?:have|have access to)"
    rf" {_SUCH}{_DETAIL})\b|i am (?:not (?:sure|certain)|unsure)\b",
    rf"{_SOURCES} {_NOT}(?:say|mention|specify|state|cover|address|discuss|answer|explain|indicate|"
    rf"(?:provide|contain|include|give|have|offer) {_SUCH}{_DETAIL})\b",
    rf"(?:there is|i have|i found|{_SOURCES} (?:contains?|provides?|has|have|makes?)) (?:no|not enough|"
    r"insufficient) "
    rf"{_SUCH}{_DETAIL}\b|i found nothing\b",
    rf"none of {_SOURCES} (?:say|mention|specify|cover|address|discuss|answer)s?\b",
)
"""The start of a refusal, before its topic."""

NOT_COVERED = _any_of(
    r" (?:is|are) not (?:mentioned|stated|specified|covered|addressed|provided|available|found)"
    rf" in {_SOURCES}$"
)
"""The end of a refusal, after its topic."""

LEAD_IN = _any_of(r"(?:here|below|the following) (?:is|are)\b", r"(?:please )?follow(?= these steps)")
REQUEST = _any_of(
    r"(?:(?:could|can|would|will) you (?:please )?|please )(?:tell me|let me know|give me|send me|"
    r"provide|share|"
    r"clarify|specify|confirm|rephrase|describe|explain|elaborate|be more specific)\b",
    r"(?:may|can|could) i (?:have|ask|get)\b|(?:do|did) you mean\b|are you (?:asking|referring|looking)\b",
    r"(?:what|which)\b(?=.*\b(?:you|your)\b)(?!.*\b(?:did|was|were)\b)",
)
"""The start of a question that asks the user for something."""

INTENT = _any_of(
    r"(?:first |now )?(?:let me|i will(?: need to| have to)?|i am going to|i need to|i should) "
    r"(?:first |now |just |quickly )?(?:check|look|search|find(?! you)|fetch|retrieve|pull up|query|verify|"
    r"calculate|compute|work out|(?:use|call|run)(?= .*\b(?:tool|function|calculator|search|api)\b))\b"
)
"""The start of what an agent says before it calls a tool that only reads."""

OFFER = _any_of(
    r"(?:would you like|do you (?:want|need|have))(?=.*\b(?:me to|know|help|details?|information|"
    r"questions?|number|else)\b)",
    r"(?:shall|should|can|may) i (?=help|explain|check|look|search|continue)",
    r"(?:(?:i am|i would be) )?(?:happy|glad) to (?:help|assist)\b|i can (?:help|assist|answer)\b",
    rf"(?:i am )?{_VERY}sorry (?:about|for) the (?:trouble|confusion|inconvenience) with\b",
    r"(?:let me|i will) (?:explain|help|summari[sz]e)\b",
    r"(?:thanks|thank you) for (?:asking|your question|reaching out) about\b",
    r"(?:i am )?(?:so |very |really )?sorry to hear (?:about|that you are having (?:trouble|problems|"
    r"issues))\b",
    rf"(?:{_ASK_ME} )?if you (?:would like|need|want|have (?:any )?(?:other |more |further )?questions)\b",
)
"""The start of an offer or a courtesy that goes on to name its topic."""
