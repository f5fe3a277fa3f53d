"""Where sentences begin and end. `¦` marks a boundary within a line."""

import pytest

from halluguard.text.split.prose import CUT_ANYWHERE
from halluguard.text.split.splitter import Splitter, split


def texts(answer):
    return [sentence.text for sentence in split(answer)]


def checked(answer):
    return " ".join(sentence.text for sentence in split(answer) if sentence.kind != "verbatim")


@pytest.mark.parametrize(
    "marked",
    [
        "Take it approx. 30 min. before meals.¦It is 6.3 in. tall.",
        "Smith et al. (2020) agree.¦Jones et al. [2] do not.",
        "J. K. Rowling met Dr. Smith on Jan. 5.¦See Fig. 2 and No. 7.",
        "Acme Ltd. was sold.¦He left Acme Ltd.¦The U.S. Army bought it.",
        "She has a Ph.D. in law.¦He lives in the U.S.¦They never met.",
        "Come at 5 p.m. Monday.¦We close at 9 p.m.¦Bring a coat.",
        "Wait 5 min.¦Stir in 2 oz.¦Heat to 350°F.¦Serve.",
        "Take vitamin C.¦Oranges have it.¦We ate at Pepe's.¦Service was slow.",
        "Use fruit, e.g. Gala apples.¦It is A vs. B.",
        "It is rare.[2]¦It is old. [1][3]¦It is red. (Passage 2)¦It is big.[4](http://a.b/c.d)¦Done.",
        "It is big.¦[3] says otherwise.¦[Read this. Now](http://a.b) or later.",
        "See https://example.com/a.b?x=1.¦Version 2.0.1 costs $3.50.¦Mail a.b@c.org.",
        'He said "Go home. Now."¦Then he left (it was late. Very late).¦"Why?" she asked.',
        "Run `a. B` first.¦**It is bold.**¦*So is this.*¦Yahoo! is a firm.",
        "the fee is low.¦the shop is open.",
        "It is cheap.¦iPhones are not.¦20 are left.",
        "Wait... it works.¦Really?!¦Yes 🎉.",
        "Do this: 1. Open the lid.¦2. Pour it in.",
        "1969.¦That was the year.",
        "42.",
        "It costs $5 in the U.S.¦Returns are free.¦She was once in the U.S. Army for years.",
        "Go to gate B.¦Ask Tom Hale Jr.¦Made in the E.U.¦Delivery is free.",
        "It was sent by the U.S. Postal Service.¦It came.",
        "It costs just $5 🎉¦Returns are free.😊¦Great! 👍🏽¦It is red.¦❌ It is not big. ✅",
        "It is rare. [doc1]¦It is old.[[2]]¦It is red.<sup>3</sup>¦It is big. [faq.pdf]¦Done.",
        "¡Sí, claro!¦La Sra. Ruiz vive en EE. UU. hoy.¦¿Abre a las 9 a. m. hoy?¦Pesa aprox. dos kilos.",
        "Am 3. Oktober gilt z. B. Tarif A inkl. Versand.¦Montag, 5. Mai ist frei.¦Er sagte „Ja. Gut.“¦Ende.",
        "Es kostet 3 Mio. Euro.¦El Lic. Pérez llegó.¦Voir l’art. 5 du code.¦श्री ए. के. शर्मा आए।¦हाँ।",
        "Oui !¦M. Dupont a dit : « Bonjour. Entrez. »¦Est-ce prêt ?¦Il y a p. ex. Paris.",
        "A Dra. Silva mora na Av. Paulista.¦É longe.¦Il Sig. Rossi paga 1.200 €.¦È tutto.",
        "डॉ. शर्मा की फ़ीस रु. 500 है।¦iPhone मुफ़्त है।¦क्या ठीक है?¦हाँ।",
    ],
)
def test_boundaries(marked):
    assert texts(marked.replace("¦", " ")) == marked.split("¦")


@pytest.mark.parametrize(
    "marked",
    [
        "返品できます。¦**45日以内**です。¦5,000円です！¦「はい。どうぞ。」と言いました。¦送料は**無料です。**¦以上。",
        "运费为3.5元。[1]¦他说：“可以。没问题。”¦30天内可退（不含运费。）¦真的吗?¦是的。",
        "<h1>Fees</h1>¦<ul><li>Tea</li>¦<li>Jam</li></ul>¦<p>It is red.</p>¦<note>It is big.</note>",
        "<table><tr><td>Tea.</td><td>$1</td></tr>¦<tr><td>Jam</td><td>$2</td></tr></table>",
    ],
)
def test_boundaries_without_spaces(marked):
    splitter, answer = Splitter(), marked.replace("¦", "")
    pieces = [piece for char in answer for piece in splitter.feed(char)] + splitter.close()
    assert [piece.sentence.text for piece in pieces if piece.sentence] == texts(answer) == marked.split("¦")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_blocks(newline):
    answer = (
        "## Plans\n\nChoose from:\n1. Basic. It is cheap.\n   - [x] no ads\n2. Pro\n\n> A quote.\n\n---\n"
        "| Plan | Fee |\n|---|--:|\n| Basic | $5. Net |\n\n```py\nx = 1  # Y. Z\n\n```\nName: Ann\nAge: 5"
    ).replace("\n", newline)
    assert [(s.kind, s.text, s.lead_in) for s in split(answer)] == [
        ("heading", "Plans", ""),
        ("prose", "Choose from:", "Plans"),
        ("item", "Basic.", "Choose from:"),
        ("item", "It is cheap.", "Choose from:"),
        ("item", "no ads", "Basic."),
        ("item", "Pro", "Choose from:"),
        ("prose", "A quote.", "Plans"),
        ("table_header", "| Plan | Fee |", "Plans"),
        ("table_row", "| Basic | $5. Net |", "Plans"),
        ("verbatim", "```py\nx = 1  # Y. Z\n\n```".replace("\n", newline), ""),
        ("prose", "Name: Ann", "Plans"),
        ("prose", "Age: 5", "Plans"),
    ]


@pytest.mark.parametrize("table", ["| a | b |\n|-|-|\n| 1 | 2 |", "a | b\n--- | ---\nOne. Two | 2"])
def test_a_row_knows_its_header(table):
    assert [(s.kind, s.columns) for s in split(table)] == [("table_header", ()), ("table_row", ("a", "b"))]


def test_a_sentence_knows_those_before_it():
    assert split("One. Two. Three. Four. Five. Six.")[-1].previous == ("Two.", "Three.", "Four.", "Five.")


def test_a_wrapped_line_is_one_sentence():
    first, second = "It was founded by\nJohn Smith.", "The shop opens early\non weekdays."
    assert texts(f"{first} {second}") == [first, second]


def test_a_list_may_start_at_any_number():
    assert texts("7. Stir.\n8. Serve.") == ["Stir.", "Serve."]


@pytest.mark.parametrize(
    "answer",
    [
        "    The fee is 90.",
        "    ```\n    The fee is 90.\n    ```",
        "<div>\n<p>The fee is 90.</p>\n</div>",
        "<!-- The fee is 90. -->",
        '[fee]: http://a.b "The fee is 90"',
        "[^1]: The fee is 90.",
        "[1] The fee is 90.",
        "[90] is the fee.",
        "{The fee is 90.}",
        '{"The fee is 90.',
        '{"a": 1} The fee is 90.',
        '{"a": The fee is 90}',
        "```fee``` is 90.",
        "- ```\n  code\nThe fee is 90.",
        "- Run:\n  ```\nunindented\n  ```\nThe fee is 90.",
        "> ```\n> code\nThe fee is 90.",
        "<think>Hm.</think>The fee is 90.",
        "Type <think> and the fee is 90.",
        "90",
        "90.",
        "- 90",
        "90. That is the fee.",
        "How much?\n\n90) is the fee.",
        "# 90",
        "$$\n90\n$$",
    ],
)
def test_no_claim_escapes_by_its_form(answer):
    assert "90" in checked(answer)


def test_a_sign_that_is_part_of_a_claim_is_not_a_marker():
    assert texts(">50% agree.\n\n-5 is the low.") == [">50% agree.", "-5 is the low."]


@pytest.mark.parametrize(
    "settled",
    [
        "The fee is $5. T",
        "The fee is $5.\n",
        "It is rare.[2] N",
        "Is it? Y",
        "- one\n",
        "# Title\n",
        "Pay:\n",
    ],
)
def test_a_sentence_is_released_by_the_first_character_that_settles_it(settled):
    splitter = Splitter()
    assert [len(splitter.feed(char)) for char in settled] == [0] * (len(settled) - 1) + [1]


@pytest.mark.parametrize(
    "unit", ["word ", "a, ", "x", "(", "`a ", "* ", "> ", ". ", "|", "1", "a b c\n", "<a "]
)
def test_text_with_no_full_stop_comes_in_bounded_pieces(unit):
    answer = "So " + unit * (20_000 // len(unit))
    pieces = Splitter().feed(answer)
    assert sum(len(piece.source) for piece in pieces) > len(answer) - 2 * CUT_ANYWHERE
    assert max(len(piece.source) for piece in pieces) < 2 * CUT_ANYWHERE


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("It opened in May. Anouk is the chief.", 2),
        ("He said no. Anouk is the chief.", 2),
        ("It is made by Acme Ltd. Parking is free.", 2),
        ("Acme Inc. CEO Anouk Threlby spoke.", 1),
    ],
)
def test_ordinary_words_and_company_suffixes_can_end_a_sentence(text, count):
    assert len(split(text)) == count


@pytest.mark.parametrize(
    "first", ["We are at 12 Main St.", "The sale ends in Jan.", "We ship to the U.A.E.", "Use size M."]
)
def test_a_short_form_may_end_a_sentence(first):
    assert [sentence.text for sentence in split(f"{first} Returns are free.")] == [first, "Returns are free."]
