"""The pages, used in real Chromium."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.browser import CHROMIUM, MISSING, chromium
from halluguard import Claim, Excerpt, Guard, Report, Verdict
from halluguard.detectors.base import Score
from halluguard.evaluation import evaluate
from halluguard.evidence.passages import Passage
from halluguard.pages import write_check_page, write_eval_page
from halluguard.pages.writing import AT_ONCE
from halluguard.rows import parse_row
from halluguard.testing import ScriptedDetector, ScriptedReviewer
from tests.waiting import PATIENCE

pytestmark = pytest.mark.skipif(not CHROMIUM, reason=MISSING)

SOURCE = "Returns take 30 days."
MARKUP = "</noscript></script></form>'\"><img src=x onerror=\"document.title='ran'\"><script>x()</script>"


def script(sentence, evidence):
    """Finds "90 days" unsupported, cannot check Rome, and gives "Risk 0.3" that risk."""
    passage = evidence.passages[0]
    excerpts = (Excerpt(0, 0, len(passage.text), passage.text, passage.metadata),)
    if (at := sentence.text.find("90 days")) >= 0:
        claim = Claim(sentence.start + at, sentence.start + at + 7, "90 days", 0.9)
        return Score(0.9, f"The source says {passage.text}", (claim,), excerpts)
    named = re.search(r"Risk (0\.\d+)", sentence.text)
    return Score(None if "Rome" in sentence.text else float(named[1]) if named else 0.1, evidence=excerpts)


GUARD = Guard(detector=ScriptedDetector(script))


def item(name, answer, prompt="", context=SOURCE):
    return name, prompt, context, GUARD.check(answer, context=context)


def rewritten():
    before, after = "Returns take 90 days by post.", "Returns take 30 days by post."
    tries = (
        Verdict(0, 21, "Returns take 60 days.", "flagged", "drop", 0.8),
        Verdict(0, len(after), after, "supported", risk=0.1, evidence=(Excerpt(0, 0, 21, SOURCE),)),
    )
    verdict = Verdict(0, len(before), before, "flagged", "rewrite", 0.7, rewrites=tries)
    return Report(after, (verdict,), "scripted", 0.5, answer=before)


def mixed():
    return [
        item("fine", "The cafe\u0301 is open."),
        item("flagged", "The frame is steel. Returns take 90 days. The bell is brass.", "How long?"),
        ("mended", "", SOURCE, rewritten()),
        item("unknown", "The frame is made in Rome."),
        ("broken", "", (), Report("", (), "scripted", 0.5, error="`response` is missing.")),
        item("doubtful", "Risk 0.4 is in this one."),
    ]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def visit(browser, path):
    """Opens the page. Any error, refusal by its security policy, or request fails the test."""
    faults, pages = [], []

    def visit(**options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(PATIENCE * 1000)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def names(page):
    return page.locator("article h3").all_inner_texts()


def choose(page, title):
    page.locator("#filters label", has_text=title).click()


def test_worst_answers_come_first_and_filters_narrow_them(path, visit):
    write_check_page(path, mixed())
    page = visit()
    assert page.inner_text("h1") == "2 of 6 answers passed"
    assert names(page) == ["broken", "unknown", "flagged", "mended", "doubtful", "fine"]
    assert "`response` is missing." in page.inner_text(".hg-error")
    # Each state that needs attention has a sign besides its colour.
    assert page.locator("label small").all_inner_texts() == ["? unchecked", "✕ 0.90", "rewritten", "0.40"]
    choose(page, "Flagged")
    assert names(page) == ["flagged", "mended"]
    page.get_by_role("searchbox").fill("CAFÉ open")
    page.keyboard.press("Enter")
    assert (names(page), page.inner_text("#found")) == ([], "No answer matches")
    choose(page, "All")
    assert names(page) == ["fine"]
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Order").select_option("File order")
    assert names(page) == [name for name, *_ in mixed()]


def test_evidence_opens_beside_its_sentence_by_mouse_and_keyboard(path, visit):
    write_check_page(path, mixed()[1:2])
    page = visit()
    note = page.locator(".hg-note:visible")
    assert note.locator("b").inner_text() == "Flagged"
    assert SOURCE in note.locator("blockquote").inner_text()
    page.get_by_label("Order").press("Tab")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("label:has(:focus-visible)") == "The bell is brass."
    assert note.locator("b").inner_text() == "Supported"
    sentence = page.locator(".hg-text label", has_text="steel")
    sentence.click()
    text, beside = sentence.bounding_box(), note.bounding_box()
    assert beside["x"] > text["x"] + text["width"]
    assert beside["y"] <= text["y"] < beside["y"] + beside["height"]


def test_emoji_and_accents_shift_no_mark_and_no_text_is_lost(path, visit):
    answer = "# Notes\n\n- The 👩🏽‍🔧 cafe\u0301 is open.\n"
    answer += "- At the 🚲 cafe\u0301 returns take 90 days.\n\n```\na  < b\n```\n"
    write_check_page(path, [item("a", answer)])
    page = visit()
    assert page.locator("article mark").all_inner_texts() == ["90 days"]
    page.evaluate("document.querySelectorAll('.hg-note, label small').forEach((extra) => extra.remove())")
    assert page.text_content(".hg-text") == answer


def test_a_rewrite_is_shown_as_changes(path, visit):
    write_check_page(path, mixed()[2:3])
    page = visit()
    assert (page.text_content("del"), page.text_content("ins")) == ("90", "30")
    note = page.inner_text(".hg-note")
    assert all(text in note for text in ("Returns take 90 days by post.", "60 days", SOURCE))


def test_markup_and_escape_codes_stay_text(path, visit):
    text = MARKUP + "{{ 6 * 7 }}\x1b[31m\x00\u202e\ud83d"
    spelled = MARKUP + r"{{ 6 * 7 }}\x1b[31m\x00\u202e\ud83d"
    rewrite = Verdict(0, len(text), text + "!", "supported", risk=0.1)
    claim, passage = Claim(0, 12, text[:12], 0.9, wording=text), Passage(text, {"<b>key": MARKUP})
    excerpt = Excerpt(0, 0, len(text), text, passage.metadata)
    verdict = Verdict(0, len(text), text, "flagged", "rewrite", 0.9, text, (excerpt,), (claim,), (rewrite,))
    report = Report(text + "!", (verdict,), text, 0.5, error=text, answer=text)
    row = replace(parse_row({"response": "x", "label": 1}), response=text, id=text, prompt=text)
    rows = [replace(row, context=(passage,), task=text + str(n % 2)) for n in range(AT_ONCE + 1)]
    reports = [report] * len(rows)
    for write in (
        lambda: write_check_page(path, [(text, text, [passage], report)] * len(rows)),
        lambda: write_eval_page(path, rows, reports, evaluate(rows, reports), problems=[text]),
        lambda: path.write_text(report._repr_html_() + "<button>Show more</button><meta charset=utf-8>"),
    ):
        write()
        page = visit()
        page.get_by_text("Show more").click()  # the last answer is drawn by the script
        assert page.locator("img, body script:not([type=module])").count() == 0
        assert page.title() != "ran"
        last = page.locator("article").last
        assert last.locator("cite").first.text_content() == f"Source 1 · <b>key: {MARKUP}"
        assert last.locator(".hg-error").text_content().endswith(spelled)
        assert all(name == spelled for name in names(page))


def test_the_policy_lets_no_other_script_run(path, browser):
    write_check_page(path, mixed())
    path.write_text(path.read_text().replace("</main>", "<script>document.title = 'ran'</script></main>"))
    with browser.new_page() as page:
        page.goto(path.as_uri())
        assert page.title() == "halluguard: 2 of 6 answers passed"


def test_thousands_of_answers_are_drawn_a_few_at_a_time(path, visit):
    report = mixed()[1][3]
    write_check_page(path, [(f"row-{n}-", "", SOURCE, report) for n in range(5000)])
    page = visit()
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    page.get_by_role("button", name="Show more").press("Enter")
    assert page.inner_text("#found") == f"Showing {2 * AT_ONCE} of 5,000"
    assert page.inner_text("article:focus h3") == f"row-{AT_ONCE}-"
    page.get_by_role("searchbox").fill("row-4999-")
    assert (names(page), page.inner_text("article mark")) == (["row-4999-"], "90 days")


def test_every_answer_can_be_read_without_scripts(path, visit):
    write_check_page(path, mixed() * AT_ONCE)
    page = visit(java_script_enabled=False)
    assert page.locator("article h3:visible").count() == 6 * AT_ONCE
    assert not page.is_visible("#filters")


def write_evaluation(path, labels, **changed):
    answers = ["Risk 0.9 is here.", "Risk 0.3 is here.", "Risk 0.6 is here.", "Risk 0.1 is here."]
    rows = [
        parse_row({"id": n, "response": answer, "context": SOURCE, **label})
        for n, (answer, label) in enumerate(zip(answers, labels, strict=True))
    ]
    reports = [replace(GUARD.check(row.response, context=SOURCE), **changed) for row in rows]
    write_eval_page(path, rows, reports, evaluate(rows, reports))


SPANS = [{"spans": [[5, 8]]}] * 2 + [{"spans": []}] * 2
LABELS = [{"label": 1}] * 2 + [{"label": 0}] * 2


@pytest.mark.parametrize(("labels", "unit"), [(SPANS, "sentences"), (LABELS, "answers")])
def test_the_slider_shows_bad_caught_against_good_lost(path, visit, labels, unit):
    write_evaluation(path, labels)
    page = visit()

    def reading():
        names = ("threshold", f"{unit}-caught", f"{unit}-lost")
        dot = page.locator(".marker").first
        shown = [page.inner_text(f"[data-reading={name}]") for name in names]
        return *shown, float(dot.get_attribute("cx")), float(dot.get_attribute("cy"))

    assert page.locator("figure svg").count() == 3
    assert reading() == ("0.5", "50.0%", "50.0%", 50, 50)
    for _ in range(20):
        page.get_by_role("slider").press("ArrowLeft")
    assert reading() == ("0.3", "100.0%", "50.0%", 50, 100)
    page.get_by_role("slider").press("End")
    assert reading() == ("1", "0.0%", "0.0%", 0, 0)
    choose(page, "Bad, missed")
    assert names(page) == ["1"]
    assert page.locator("article u").all_inner_texts() == ["0.3"] * (unit == "sentences")


def test_an_evaluation_shows_only_what_its_rows_allow(path, visit):
    write_evaluation(path, [{"label": 0}] * 4)
    page = visit()
    assert page.locator("figcaption b").all_inner_texts() == ["Calibration"]
    assert page.inner_text("[data-reading=sentences-lost-count]") == "2 of 4"

    write_evaluation(path, [{"must_flag": ["Risk"]}] * 4)
    page = visit()
    choose(page, "Case failed")
    assert (names(page), page.locator("svg").count()) == (["1", "3"], 0)

    write_evaluation(path, SPANS, threshold=None)
    text = visit().inner_text("main")
    assert "no threshold" in text
    assert not re.search("Passed|missed|Response F1", text)


@pytest.mark.parametrize(
    "write", [lambda p: write_check_page(p, mixed()), lambda p: write_evaluation(p, SPANS)]
)
def test_pages_fit_a_phone_in_the_dark(path, visit, write):
    write(path)
    page = visit(viewport={"width": 340, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert page.locator(".hg-note:visible").first.bounding_box()["width"] > 280
    background = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 50


def test_reports_in_a_notebook_need_no_script_and_keep_their_styles_to_themselves(path, visit):
    host = "<meta charset=utf-8><p id=host><mark>a</mark><b>b</b><del>c</del><cite class=hg-note>d</cite></p>"
    styles = """[...document.querySelectorAll('#host, #host *')].map((element) => {
        const style = getComputedStyle(element);
        return [...style].map((name) => style.getPropertyValue(name));
    })"""
    path.write_text(host)
    alone = visit(viewport={"width": 900, "height": 2000}).evaluate(styles)
    drawn = mixed()[1][3]._repr_html_()
    assert "<script" not in drawn
    path.write_text(host + drawn * 2)
    page = visit(viewport={"width": 900, "height": 2000})
    assert page.evaluate(styles) == alone
    page.locator("label", has_text="steel").first.click()
    assert page.locator(".hg-note:visible b").all_inner_texts() == ["Supported", "Flagged"]


@pytest.mark.model
@pytest.mark.parametrize("command", ["check", "eval"])
def test_the_commands_write_pages_with_the_real_checker(path, visit, command):
    name, source = "\x1b]0;title\x07" + MARKUP, "Unused bicycles can be returned within 30 days."
    rows = [
        {"id": "good", "response": source, "context": source, "label": 0},
        {"id": name, "response": source.replace("30", "90"), "context": source, "label": 1, "task": name},
    ]
    done = subprocess.run(
        [sys.executable, "-m", "halluguard.cli", command, "-", "--html", path],
        input="\n".join(map(json.dumps, rows)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == (command == "check"), done.stderr
    assert r"\x1b]0;title\x07" in done.stdout
    assert "\x1b]" not in done.stdout + done.stderr
    page = visit()
    assert names(page) == [r"\x1b]0;title\x07" + MARKUP, "good"]
    assert "90" in page.inner_text("article mark")
    assert source in page.inner_text(".hg-note:visible")


def test_reviewed_sentences_take_the_reviewers_colour_and_can_be_filtered(path, visit):
    guard = GUARD.replace(reviewer=ScriptedReviewer("Risk 0.6"))
    report = guard.check("Returns take 90 days. Risk 0.6 is here. The bell is brass.", context=SOURCE)
    write_check_page(path, [("second", "", SOURCE, replace(report, notes=(MARKUP,))), *mixed()])
    page = visit()
    choose(page, "Reviewed")
    assert names(page) == ["second"]
    assert page.locator("label small").all_inner_texts() == ["reviewed", "✕ reviewed"]
    tones = [label.get_attribute("data-tone") for label in page.locator(".hg-text label").all()]
    assert tones == ["low", "high", "low"]
    assert "Flagged by the reviewer · the detector's risk 0.60" in page.inner_text(".hg-note:visible")
    assert MARKUP in page.inner_text("article")


def test_fields_and_arguments_stand_on_lines_of_their_own(path, visit):
    source = "Order A-1001 has one lamp, sku L-77, for $129."
    value = {"order_id": "A-1001", "items": [{"sku": "L-77", "price": 219}], MARKUP: None}
    data = GUARD.check_data(value, context=source)
    call = GUARD.check_call("refund", {"order_id": "A-1002"}, context=source)
    write_check_page(path, [("data", "", source, data), ("refund", "", source, call), *mixed()])
    page = visit()
    choose(page, "Fields")
    assert names(page) == ["data", "refund"]
    paths = page.locator(".hg-text > code")
    assert paths.all_inner_texts() == [verdict.path for verdict in (*data.sentences, *call.sentences)]
    assert len({code.bounding_box()["y"] for code in paths.all()}) == paths.count()
    assert page.locator(".hg-note:visible code").all_inner_texts() == ["/items/0/price", "/order_id"]
