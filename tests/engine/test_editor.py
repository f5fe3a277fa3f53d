"""What is left after a drop. A sentence with BAD in it is flagged, and one with ~ makes no claim."""

import pytest

from halluguard import Guard
from halluguard.detectors.base import Score
from halluguard.policy import FALLBACK
from halluguard.testing import ScriptedDetector


def check(answer, **settings):
    detector = ScriptedDetector("BAD", {"~": Score(0.0, has_claim=False)})
    return Guard(detector=detector, **settings).check(answer, context="A source.")


TABLE = "| Plan | Fee |\n|---|---|\n"
LEFT = {
    "first": ("Tea is BAD. Rice is $2.", "Rice is $2."),
    "middle": ("Tea is $1. Jam is BAD. Rice is $2.", "Tea is $1. Rice is $2."),
    "last": ("Tea is $1. Jam is BAD.\n", "Tea is $1.\n"),
    "paragraph": ("Tea is $1.\n\nJam is BAD.\n\nRice is $2.", "Tea is $1.\n\nRice is $2."),
    "paragraph's start": ("Tea is $1.\r\n\r\nJam is BAD. Rice is $2.", "Tea is $1.\r\n\r\nRice is $2."),
    "bullet": ("Fees:\n\n- Jam is BAD\n- Tea is $1", "Fees:\n\n- [removed]\n- Tea is $1"),
    "last bullet": ("- Tea is $1\n- Jam is BAD\n\nRice is $2.", "- Tea is $1\n- [removed]\n\nRice is $2."),
    "run of bullets": ("- BAD\n- BAD\n- Tea\n- BAD", "- [removed]\n- Tea\n- [removed]"),
    "plain bill": ("Tea: $5\nTax: $1\n**Total:** BAD", "Tea: $5\nTax: $1\n[removed]"),
    "lone label": ("Note: BAD.\n\nTea is $1.", "Tea is $1."),
    "item's start": ("1. Jam is BAD. Tea is $1.", "1. Tea is $1."),
    "quote": ("> Tea is $1.\n>\n> Jam is BAD.\n\nRice is $2.", "> Tea is $1.\n\nRice is $2."),
    "formula": ("Tea is $1.\n\n$$\nx = BAD\n$$\n\nRice is $2.", "Tea is $1.\n\nRice is $2."),
    "last formula": ("Tea is $1.\n\nThe sum is:\n\\[\nx = BAD\n\\]\n", "Tea is $1.\n"),
    "between formulas": ("$$\nx = 1\n$$\nJam is BAD.\n$$\ny = 2\n$$", "$$\nx = 1\n$$\n$$\ny = 2\n$$"),
    "lead-in": ("Tea is $1. We also sell:\n- BAD jam\n\nRice is $2.", "Tea is $1.\n\nRice is $2."),
    "lead-in of a paragraph": ("The fee is:\n\nBAD.\n\nRice is $2.", "Rice is $2."),
    "sibling lead-ins": ("Pros:\nBAD\nCons:\nCosts $2", "Cons:\nCosts $2"),
    "nested": ("- Food:\n  - BAD jam\n- Drink:\n  - Tea is $1", "- [removed]\n- Drink:\n  - Tea is $1"),
    "childless lead-in": ("Jam is BAD.\n\nTea is $1. Note:", "Tea is $1. Note:"),
    "section": ("# Menu\n## Jam\nJam is BAD.\n## Tea\nTea is $1.", "# Menu\n## Tea\nTea is $1."),
    "list under a heading that stays": (
        "**Cons:**\n- BAD\n- BAD\n\nTea is $1.",
        "**Cons:**\n\n[removed]\n\nTea is $1.",
    ),
    "underlined": ("Jam\n===\nJam is BAD.\n\nTea\n===\nTea is $1.", "Tea\n===\nTea is $1."),
    "flagged lead-in": (
        "Pros:\n- Costs $1\n\nBAD:\n- Costs $2",
        "Pros:\n- Costs $1\n\n[removed]\n- Costs $2",
    ),
    "flagged first line": ("The BAD unsafe foods are:\n- Figs", "[removed]\n- Figs"),
    "lettered items": ("(a) Tea $1\n(b) BAD\n(c) Jam $2", "(a) Tea $1\n[removed]\n(c) Jam $2"),
    "rows of CSV": ("```csv\nitem,fee\njam,BAD\ntea,1\n```", "```csv\nitem,fee\n[removed]\ntea,1\n```"),
    "aligned rows": ("```\nTea    1\nJam    BAD\n```", "```\nTea    1\n[removed]\n```"),
    "page in a fence": (
        "```html\n<ul>\n<li>Tea</li>\n<li>BAD</li>\n</ul>\n```",
        "```html\n<ul>\n<li>Tea</li>\n<li>[removed]</li>\n</ul>\n```",
    ),
    "now": ("Tea is $1. Wait BAD minutes. Now remove the cap.", "Tea is $1."),
    "once it is": ("Tea is $1. Switch off BAD. Once it's off, remove the cover.", "Tea is $1."),
    "make sure": ("Tea is $1. Make sure that BAD is off. Remove the cover.", "Tea is $1."),
    "finally, a fact": ("Jam is BAD. Finally, tea is $1.", "Finally, tea is $1."),
    "loss after code": ("Tea is $1.\n\n```sql\nDROP TABLE a;\n```\n\nYou will lose BAD rows.", "Tea is $1."),
    "worded yes": ("The answer is yes. Jam is BAD. Tea is $1.", "Tea is $1."),
    "flagged parent": ("- Tea is $1\n- BAD\n  - Costs $2", "- Tea is $1\n- [removed]\n  - Costs $2"),
    "flagged heading": ("## BAD jam\nTea is $1.", "## [removed]\nTea is $1."),
    "step": ("1. Boil 1 l.\n2. Add BAD.\n3. Wait 5 min.", "1. Boil 1 l.\n2. [removed]\n3. Wait 5 min."),
    "outer steps": ("1. Add BAD.\n2. Boil 1 l.\n3. BAD. BAD.", "1. [removed]\n2. Boil 1 l.\n3. [removed]"),
    "emptied step": ("1. Add:\n   - BAD\n2. Boil 1 l.", "1. [removed]\n2. Boil 1 l."),
    "emptied title": ("1. **Add**\n   - BAD\n2. Boil 1 l.", "1. [removed]\n2. Boil 1 l."),
    "worded step": ("Step 1: Boil 1 l.\nStep 2: Add BAD.", "Step 1: Boil 1 l.\n[removed]"),
    "worded first step": ("Do:\n\nStep 1: BAD.\n\nStep 2: Add 2 g.", "Do:\n\n[removed]\n\nStep 2: Add 2 g."),
    "all steps": ("Tea is $1.\n\nDo this:\n1. BAD.\n2. BAD.", "Tea is $1."),
    "two lists": ("1. Boil 1 l.\n\nJam is BAD.\n\n1. Add 2 g.", "1. Boil 1 l.\n\n[removed]\n\n1. Add 2 g."),
    "row": (TABLE + "| BAD | $9 |\n| Pro | $5 |", TABLE + "| [removed] | |\n| Pro | $5 |"),
    "all rows": ("Plans:\n\n" + TABLE + "| BAD | $9 |\n\nTea is $1.", "Tea is $1."),
    "header": ("| BAD 1 | Fee |\n|-|-|\n| Pro | $5 |", "| [removed] | |\n|-|-|\n| Pro | $5 |"),
    "bold's end": ("**Tea is $1. Jam is BAD.** Rice is $2.", "**Tea is $1.** Rice is $2."),
    "bold's start": ("**Jam is BAD. Tea is $1.**", "**Tea is $1.**"),
    "bold's middle": ("*Tea is $1. Jam is BAD. Rice is $2.*", "*Tea is $1. Rice is $2.*"),
    "bold's lines": ("**Tea is $1.\nJam is BAD.**", "**Tea is $1.**"),
    "element": ('<p title="BAD">Jam is $3. Tea is $1.</p>', "<p>Tea is $1.</p>"),
    "rules": ("Tea is $1.\n\n---\n\nBAD.\n\n---\n\nRice is $2.", "Tea is $1.\n\n---\n\nRice is $2."),
    "last rule": ("Tea is $1.\n\n---\n\nJam is BAD.", "Tea is $1."),
    "rule, not underline": ("Tea is $1.\n> BAD.\n---\nRice is $2.", "Tea is $1.\n\n---\nRice is $2."),
    "exposed syntax": ("Jam is BAD. # 1 is tea.", "[removed] # 1 is tea."),
    "code": ("Run this:\n```\nf(BAD)\n```\nJam is BAD.", "Run this:\n```\nf(BAD)\n```"),
    "code in a step": ("1. Run BAD:\n   ```sh\n   ls\n   ```\n2. Wait.", "1. [removed]\n2. Wait."),
    "step's label": ("1. **Pack~.** BAD.\n2. **Send~.** Pay $1.", "1. [removed]\n2. **Send~.** Pay $1."),
    "closing in a step": ("1. Pay $1\n2. BAD. Good luck!", "1. Pay $1\n2. [removed] Good luck!"),
    "closing under a list": ("Tea is $1.\n\n1. BAD\n2. BAD\nGood luck!", "Tea is $1.\n\nGood luck!"),
    "apology in a section": ("Pay $1.\n## Jam\nBAD. Sorry! Jam is $2.", "Pay $1.\n## Jam\nSorry! Jam is $2."),
    "emptied fence": ("Tea is $1.\n\nDraft:\n\n```\nJam is BAD.\n```\n\nBye.", "Tea is $1.\n\nBye."),
    "fence": ("```text\nTea is $1.\nJam is BAD.\n```", "```text\nTea is $1.\n```"),
    "closing tag": ("<answer>Tea is $1. Jam is BAD.</answer>", "<answer>Tea is $1.</answer>"),
    "opening tag": ("<answer>Jam is BAD. Tea is $1.</answer>", "<answer>Tea is $1.</answer>"),
    "inline tag": ("<b>Tea is $1. BAD.</b> Rice is $2.", "<b>Tea is $1.</b> Rice is $2."),
    "mentioned tags": ("Use List<BAD> or <b> tags. Tea is $1.", "Tea is $1."),
    "emptied element": ("<div>\n<p>BAD.</p>\n</div>\n<p>Tea is $1.</p>", "<p>Tea is $1.</p>"),
    "HTML item": ("<ul><li>BAD</li><li>Tea</li></ul>", "<ul><li>[removed]</li><li>Tea</li></ul>"),
    "HTML cell": (
        "<table>\n<tr>\n<td>BAD</td>\n<td>$1</td>\n</tr>\n</table>",
        "<table>\n<tr>\n<td>[removed]</td>\n<td>$1</td>\n</tr>\n</table>",
    ),
    "HTML row": (
        "<table><tr><td>Tea</td><td>$1</td></tr><tr><td>Jam</td><td>BAD</td></tr></table>",
        "<table><tr><td>Tea</td><td>$1</td></tr><tr><td>[removed]</td><td></td></tr></table>",
    ),
    "HTML rows": ("Pay $1.\n<table>\n<tr><th>Fee</th></tr>\n<tr><td>BAD</td></tr>\n</table>", "Pay $1."),
    "yes": ("Yes! Thanks for asking. Jam is BAD. Tea is $1.", "Thanks for asking. Tea is $1."),
    "yes with its reason": ("Yes! Tea is $1. Jam is BAD.", "Yes! Tea is $1."),
    "yes after its reason": ("Tea is $1. Jam is BAD. So yes.", "Tea is $1."),
    "yes in a list": ("1. Yes\n2. BAD\n3. No", "1. Yes\n2. [removed]\n3. No"),
    "then": ("Tea is $1. If it blinks BAD times, unplug it. Then open the case.", "Tea is $1."),
    "then, as a step": ("1. Boil.\n2. Add BAD.\n3. Then serve.", "1. Boil.\n2. [removed]\n3. Then serve."),
    "condition": ("If it blinks BAD times, unplug the unit. Open the case. Tea is $1.", "Tea is $1."),
    "no condition": ("Descale it every BAD cups. Use citric acid.", "Use citric acid."),
    "conditional list": ("Tea is $1.\n\nIf it blinks BAD times:\n1. Unplug.\n2. Wait.", "Tea is $1."),
    "negative list": ("We do not cover BAD:\n- Water\n- Fire\n\nTea is $1.", "Tea is $1."),
    "code's lead-in": ("A:\n```sh\nls\n```\nBAD:\n```sh\nrm x\n```", "A:\n```sh\nls\n```"),
    "indented code": ("Tea is $1. On BAD:\n\n    rm -rf /a\n    rm -rf /b", "Tea is $1."),
    "inline code": ("Tea is $1. On BAD:\n\n`rm -rf /a`", "Tea is $1."),
    "earlier warning": ("Warning: BAD.\n\nTo go on:\n\n```sh\nrm -r a\n```\n\nTea is $1.", "Tea is $1."),
    "later warning": ("Tea is $1.\n\nRun:\n```sh\nrm -r a\n```\nThis deletes BAD files.", "Tea is $1."),
    "inline warning": ("Tea is $1. Run `rm -r a`. Be careful, it is BAD.", "Tea is $1."),
}


@pytest.mark.parametrize(("answer", "left"), LEFT.values(), ids=LEFT)
def test_what_is_left(answer, left):
    assert check(answer).text == left


def test_a_hole_in_an_overlong_sentence_is_marked():
    text = check("Do not mix " + "the salt, " * 60 + "BAD, " + "the soda, " * 100 + "or lime.").text
    assert "salt, [removed] the soda," in text


@pytest.mark.parametrize(
    "answer",
    [
        "The X is small. It is BAD. It has 4 doors.",
        "The X is small. The X is BAD. It has 4 doors.",
        "It is BAD. It has 4 doors.",
        "The X is small. The Y is BAD. It is important to charge the X daily.",
        "The X is small. The Y is BAD. However, it's worth noting that the X has 4 doors.",
        "The X is small. The Y is BAD. The Z is new. It has 4 doors.",
        "The X is small. The Y is BAD. The Z lost its 4 doors.",
        "The X is small. The Y is BAD. If the Z is new, it has 4 doors.",
        "Marie Curie was a chemist. Curie won a BAD prize. She died in 1934.",
        "Marie Curie was a chemist. The prize was BAD. She died in 1934.",
        "Luigi Pizza is a small diner. The diner has BAD seats. It opens at 9.",
        "Luigi Pizza is a diner. The music is BAD. They open at 9.",
        "The diner is small. The music is BAD. This diner opens at 9.",
        "1. Boil the rice.\n2. Add BAD.\n3. Serve it after 5 minutes.",
        "The X is small. The Y is BAD. Acme makes it easy to pay $5.",
        "Sales rose. Costs were BAD. This year the firm hired 9 people.",
        "The diner is small. The diner has BAD toppings. They offer free delivery.",
        "Luigi is a diner. The music is BAD. Reviewers praise Luigi for its pizza.",
        "Parking is BAD. This clinic is closed on Sundays.",
        "The fee is BAD. It costs $2 to reserve a book.",
        "The fee is BAD. It is free to join the library.",
        "The fee is BAD. It costs nothing to cancel.",
        "The fee is BAD. Do you know the shop? If not, freeze your card.",
        "Ms Kerr is well. Knee strength is BAD. She is back at work.",
        "The fee is BAD. That said, parking is free.",
        "The fee is BAD. This apartment has no lift.",
        "The fee is BAD. Those who arrive late must call.",
        "The gym has a pool. You can visit from BAD. It has a sauna.",
        "The kettle is steel. Its lid is BAD. Its base is round.",
        "Acme opened in 1990. The company has BAD staff. It is based in Leeds.",
    ],
)
def test_a_pronoun_that_keeps_its_meaning_stays(answer):
    assert [s.text for s in check(answer).sentences if s.ok and s.action == "drop"] == []


@pytest.mark.parametrize(
    "answer",
    [
        "The X is small. The Y is BAD. It has 4 doors.",
        "The X is small. The Y is BAD. However, its 4 doors are wide.",
        "The X is small. The Y is BAD. It is best for 4 people.",
        "The X is small. Its battery is BAD. It lasts 9 hours.",
        "The Y is BAD. It has 4 doors.",
        "Ann is a chemist. Her sister is BAD. She died in 1934.",
        "Ann is a chemist. She met BAD Bob. In 1934, he died.",
        "Ann is a chemist. Sue is BAD. The 1934 prize went to her.",
        "Ann is a chemist. Sue is BAD. The prize is old. She won it in 1934.",
        "Cats are allowed. Dogs are BAD. They cost $5.",
        "Tea is $1. The fee is BAD. This means that you save $5.",
        "Tea is $1. There is a BAD plan. This plan costs $5.",
        "Tea is $1. Jam is BAD. Despite this, sales rose 5%.",
        "Tea is $1. Jam is BAD. Despite these faults, sales rose 5%.",
        "The X is small. The Y is BAD. You can buy it for $5.",
        "We have a shop. We have a BAD cafe. It opened in 1990.",
        "Acme sells tea. Acme also sells BAD jam. It costs $5.",
        "Ann is the head. Bob is BAD. Sales rose 5%. He is 40.",
        "Tea is $1. Pay by BAD. Otherwise, the fee is $5.",
        "The Aro is small. The Bex is BAD. Reviewers praise its 4 doors.",
        "The Aro is small. The Bex is BAD. Many owners like its seats.",
        "Luigi is a diner. Mario is BAD. They offer free delivery.",
        "The Aro is small. The Bex is BAD. Acme sells it for $5.",
        "The Aro is small. The Bex is BAD. This car has 4 doors.",
        "The basic plan is $5. The top plan is BAD. The other plan is free.",
        "Basic is free. Pro is BAD. This plan includes backups.",
        "The Aro is small. The Bex is BAD. It is open to the public.",
        "Acme is old. Acme was founded by BAD Smith. He lives in Leeds.",
        "Open the lid. Remove the BAD filter. Rinse it for 5 minutes.",
    ],
)
def test_a_pronoun_that_would_change_its_meaning_goes(answer):
    report = check(answer)
    last = report.sentences[-1]
    assert (last.status, last.action) == ("supported", "drop")
    assert "withheld" in last.reason
    assert last.text not in report.text


@pytest.mark.parametrize(
    ("prompt", "answer", "stays"),
    [
        ("Tell me about the Orla kettle.", "The Orla kettle is BAD. It costs $40.", True),
        ("Is an Orla kettle safe?", "Orla Home kettles are BAD. They cost $40.", True),
        ("What are the side effects?", "Common side effects include BAD. These usually pass.", True),
        ("What does Pro cost?", "The Pro plan costs BAD. It includes support.", True),
        ("What does the Pro plan cost?", "The Pro plan costs BAD. This plan includes support.", True),
        ("How much is it?", "The Orla kettle costs BAD. It ships free.", True),
        ("Where is my parcel?", "Your order left BAD days ago. It is now in Leeds.", True),
        ("Who is Dana Whit?", "Dana Whit joined in BAD. She leads the team.", True),
        ("Can I cancel my plan?", "You can cancel your plan in BAD days. It stays active.", True),
        ("Tell me about the Orla Mini kettle.", "The Orla Maxi kettle is BAD. It costs $40.", False),
        ("Should I get the Orla or the Venn?", "The Orla is BAD. It costs $40.", False),
        ("Tell me about the Orla kettle.", "The filter is BAD. It costs $40.", False),
        ("Tell me about the Orla kettle.", "The box holds BAD filters. They last a year.", False),
    ],
)
def test_a_pronoun_may_point_at_the_one_thing_that_was_asked_about(prompt, answer, stays):
    report = Guard(detector=ScriptedDetector("BAD")).check(answer, context="A source.", prompt=prompt)
    assert report.text == (report.sentences[-1].text if stays else FALLBACK)


@pytest.mark.parametrize(
    ("answer", "stays"),
    [
        ("Mrs Voss, BAD, has pneumonia.", True),
        ("The patient is BAD.", True),
        ("Mrs Voss has pneumonia. Potassium was BAD.", True),
        ("Mrs Voss has pneumonia. Lena is BAD.", False),
        ("Lena visits daily. Mrs Voss is BAD.", False),
    ],
)
def test_in_a_note_on_one_person_a_pronoun_means_that_person(answer, stays):
    note = "Bed 4, Mrs Ada Voss, 82. Pneumonia. Potassium was 3.4. Uses a stick. Daughter Lena visits daily."
    messages = [{"role": "system", "content": "Summarise for handover."}, {"role": "user", "content": note}]
    report = Guard(detector=ScriptedDetector("BAD")).check(f"{answer} She uses a stick.", messages=messages)
    assert ("She uses" in report.text) is stays


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("The boiler is old. The flue is BAD.", "It can leak toxic gas."),
        ("Tea is $1. The dose is BAD.", "This is not safe for children."),
        ("Tea is $1. If it blinks BAD times, unplug the unit.", "Then call an electrician."),
        ("Tea is $1. Warning: BAD.", "Take a backup first."),
        ("Tea is $1. Wait BAD hours.", "Otherwise, call an ambulance."),
        ("Tea is $1. The cleaner is BAD.", "Do not mix it with bleach."),
        ("Tea is $1. The total is BAD.", "This is an estimate."),
        ("The order has shipped. You get a BAD text by the weekend.", "Report it if the box is wet."),
    ],
)
def test_a_caution_or_a_passing_mention_stays_after_a_mark(before, after):
    first = before.partition(". ")[0]
    assert check(f"{before} {after}").text == f"{first}. [removed] {after}"


def test_a_prohibition_outlives_its_lead_in():
    left = check("If it blinks BAD times:\n- Never open the case.\n- Press the button.").text
    assert left == "[removed]\n- Never open the case.\n- [removed]"


@pytest.mark.parametrize(
    "step", ["Then open the case, but be careful.", "Then keep going.", "Then call `wipe()`."]
)
def test_a_step_is_no_caution(step):
    assert check(f"Tea is $1. If it blinks BAD times, unplug it. {step}").text == "Tea is $1."


def test_a_knock_on_drop_passes_on():
    assert check("The X is small. The Y is BAD. It is red. It has 4 doors.").text == "The X is small."


def test_a_lead_in_that_goes_says_why():
    lead_in = check("We sell:\n- BAD jam\n\nTea is $1.").sentences[0]
    assert lead_in.ok
    assert (lead_in.action, lead_in.reason) == ("drop", "Nothing that it introduces was shown.")


@pytest.mark.parametrize(
    ("answer", "left"),
    [
        ("Jam is BAD.", "{}"),
        ("Steps:\n1. Add BAD.\n2. Add BAD.\n", "{}"),
        ("The Y is BAD. It has 4 doors.", "{}"),
        ("Hello! Jam is BAD.", "Hello!\n\n{}"),
        ("<think>Hm.</think>\nJam is BAD.\n", "<think>Hm.</think>\n\n{}"),
        ("Yes! Jam is BAD. Is there anything else?", "{}\n\nIs there anything else?"),
        ("## Jam\n1. BAD\n2. BAD\nShall I tell you more?", "{}\n\nShall I tell you more?"),
        ("Never run this, as it is BAD:\n\n```sh\nrm -rf /data\n```", "{}"),
        ("```markdown\nJam is BAD.\n```", "{}"),
        ("<ul>\n<li><b>Jam</b> is BAD</li>\n</ul>", "{}"),
        ("<answer>Jam is BAD.</answer>", "<answer>{}</answer>"),
        ("Dear Sam,\n\nJam is BAD.\n\nBest regards", "Dear Sam,\n\n{}\n\nBest regards"),
    ],
)
def test_the_fallback_stands_in_the_answers_place(answer, left):
    report = check(answer)
    assert (report.text, report.abstained) == (left.format(FALLBACK), True)


@pytest.mark.parametrize(
    ("answer", "left"),
    [
        ("送料は無料です。BADです。返品できます。", "送料は無料です。[removed]返品できます。"),
        ("¡Sí! El plazo es BAD. El envío es gratis.", "[removed] El envío es gratis."),
        ("Das ist gut. Ziehen Sie BAD. Dann öffnen Sie das Gerät.", "Das ist gut."),
        (
            "Der Versand ist leider BAD und nicht kostenlos.",
            "Das kann ich anhand der Quellen nicht beantworten.",
        ),
    ],
)
def test_what_is_left_in_another_language(answer, left):
    detector = ScriptedDetector("BAD")
    detector.english_only = False
    assert Guard(detector=detector).check(answer, context="A source.").text == left


@pytest.mark.parametrize(
    ("answer", "marked"),
    [
        ("Jam is BAD. It costs $1.", "Jam is BAD. [unsupported] It costs $1."),
        (TABLE + "| BAD | $9 |\n", TABLE + "| BAD | $9 [unsupported] |\n"),
        ("<tr><td>BAD</td></tr>", "<tr><td>BAD [unsupported]</td></tr>"),
    ],
)
def test_mark(answer, marked):
    report = check(answer, on_flag="mark")
    assert (report.text, report.ok, report.abstained) == (marked, False, False)
