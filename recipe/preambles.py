"""What an agent says before it calls a tool. It names things that no source has yet, and claims nothing."""

from collections.abc import Iterator
from random import Random

from halluguard.evidence.passages import Evidence, Passage
from halluguard.training.drafts import Draft
from recipe.written import expand

# A question, what the agent looks up for it, an earlier result on something else, and an invented answer.
TURNS = """\
And in Tartu? | the forecast for Tartu | {"city": "Riga", "sky": "cloudy"} | it is snowing in Tartu
What about the Leeds branch? | the stock in Leeds | {"branch": "York", "stock": 4} | Leeds has plenty
Where is order 58213? | order 58213 | {"customer": "Ida Brandt"} | order 58213 has shipped
Is flight QZ410 on time? | the status of QZ410 | {"flight": "QZ88", "gate": "B2"} | QZ410 is delayed
Any trains to Ghent on Friday? | Friday's trains to Ghent | {"to": "Liege", "seats": 9} | they are sold out
How is Norvane stock doing? | the Norvane share price | {"ticker": "ALD", "up": true} | Norvane is rising
Is Dr Osei free tomorrow? | Dr Osei's calendar | {"doctor": "Lam", "free": false} | Dr Osei is away
Did Priya reply? | your inbox for Priya's reply | {"unread": 2} | Priya has agreed
What's my savings balance? | your savings balance | {"account": "current", "open": true} | it is empty
Why is checkout slow? | the checkout logs | {"service": "search", "healthy": true} | the database is full
Do you have it in green? | the green version | {"colour": "blue", "stock": 7} | green is discontinued
Rooms in Bergen for May 3? | availability in Bergen on May 3 | {"city": "Oslo"} | Bergen is fully booked
What were March sales? | the March sales figures | {"month": "February", "sales": 910} | sales fell
Can I bring a dog? | our pet policy | {"booking": "confirmed"} | dogs stay free
Who runs Kelmore Ltd? | Kelmore's leadership | {"firm": "Ashby", "staff": 40} | its founder runs it
Has ticket 7741 moved? | ticket 7741 | {"ticket": "7702", "state": "open"} | it was escalated
Euro rate today? | today's euro exchange rate | {"currency": "GBP"} | the euro is weaker
And the traffic to Malmo? | the traffic to Malmo | {"route": "Lund", "delay": 0} | the bridge is closed
Is my prescription ready? | your prescription | {"patient": "verified"} | it is ready to collect
Did the nightly build pass? | the nightly build | {"job": "lint", "passed": true} | the build failed
What time is it in Perth? | the local time in Perth | {"zone": "Tokyo"} | it is night in Perth
Sushi near Elm Park? | sushi restaurants near Elm Park | {"cuisine": "Thai"} | there are none nearby
Is the kiln under warranty? | the warranty on your kiln | {"item": "kiln"} | the kiln is covered
How did the Otters do? | the Otters' latest score | {"team": "Herons", "won": true} | the Otters lost
And my daughter's bill? | your daughter's bill | {"line": "yours", "paid": true} | her bill is overdue
Air quality in Turin? | the air quality in Turin | {"city": "Genoa", "index": 31} | Turin's air is poor
How do I rotate API keys? | the docs on API keys | {"page": "Webhooks"} | keys rotate by themselves
Is Dune House on the shelf? | Dune House in the catalogue | {"loans": 1} | it is out on loan
When's bin day on Mill Lane? | collections for Mill Lane | {"street": "Oak Row"} | bins go out on Tuesdays
What about claim C-902? | claim C-902 | {"claim": "C-877", "paid": true} | C-902 was rejected"""
PLANS = (
    *("Let me check {}.", "Let me look up {}.", "Let me pull up {} for you.", "I'll check {} now."),
    *("One moment while I look up {}.", "Give me a second to find {}.", "Hold on while I fetch {}."),
    *("Checking {} now.", "Looking up {}...", "I'll take a look at {}.", "I'm going to search for {}."),
    *("First, I need to check {}.", "Now let me get {}.", "I can look into {} for you."),
    *("Bear with me while I check {}.", "I'll start by retrieving {}.", "Shall I check {}?"),
)
CLAIMS = ("I checked {}, and {}.", "Let me look up {}, since {}.", "No need to check {}: {}.")


def preamble_drafts() -> Iterator[Draft]:
    random = Random(0)
    for line in TURNS.splitlines():
        question, topic, result, invented = line.split(" | ")
        earlier = Passage(result, {"tool": "look_up"})
        for passages in ((), (earlier,), (Passage("You answer questions with your tools."), earlier)):
            evidence = Evidence(passages, question)
            for plan in random.sample(PLANS, 5):
                yield from expand(f"[[{plan.format(topic)}]]", evidence, question, "preamble")
            claim = random.choice(CLAIMS).format(topic, f"{{{{ ~- {invented}}}}}")
            yield from (draft for draft in expand(claim, evidence, question, "preamble") if draft.bad)
