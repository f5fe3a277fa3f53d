"""Whatever is dropped from well-formed markup, what is left is well-formed, and no cell moves."""

from itertools import count
from random import Random
from xml.etree import ElementTree

import pytest

from halluguard import Guard
from halluguard.testing import ScriptedDetector


def markup(random):
    numbers, gap = count(100), random.choice(["", "", "\n", " "])

    def some(make, most=3):
        return gap.join(make() for _ in range(random.randint(1, most)))

    def sentence():
        text = f"Tea costs {random.choice(['GOOD', 'BAD'])}{next(numbers)}."
        return random.choice(["{}", "{}", "<b>{}</b>"]).format(text)

    def element(name, inside):
        return f"<{name}>{gap}{inside}{gap}</{name}>"

    def text(name):
        return f"<{name}>{' '.join(sentence() for _ in range(random.randint(1, 2)))}</{name}>"

    def block():
        return random.choice(
            [
                lambda: text(random.choice(["p", "note"])),
                lambda: element("ul", some(lambda: text("li"))),
                lambda: element("table", some(lambda: element("tr", text("td") + gap + text("td")))),
                lambda: element("div", some(block, 2)),
            ]
        )()

    return element("answer", some(block))


@pytest.mark.parametrize("seed", range(3))
def test_markup_stays_well_formed(seed):
    random, guard = Random(seed), Guard(detector=ScriptedDetector("BAD"))
    for _ in range(60):
        answer = markup(random)
        left = guard.check(answer, context="A source.").text
        assert "BAD" not in left
        written, shown = ElementTree.fromstring(answer), ElementTree.fromstring(left)
        assert all(len(row) == 2 for row in shown.iter("tr")), answer
        for name in ("ul", "table"):
            sizes = [len(each) for each in written.iter(name)]
            for each in shown.iter(name):
                assert "GOOD" in "".join(each.itertext()), answer
                assert len(each) in sizes, answer
