"""Filling the templates. Users' text reaches a page only through them, escaped."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from halluguard.evaluation import Evaluation
from halluguard.evaluation.figures import MEASURES
from halluguard.evaluation.outcomes import pair_up
from halluguard.evidence.passages import read_evidence
from halluguard.files import Source, atomic
from halluguard.pages.cards import Card
from halluguard.pages.plots import Plots
from halluguard.report import Report
from halluguard.rows import Row
from halluguard.text.visible import visible

Item = tuple[str | int, str | None, object, Report]
"""An answer's id, its prompt, its context in any form that `Guard.check` takes, and its report."""

AT_ONCE = 30  # answers on the screen; a browser slows down with thousands

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def fragment(report: Report) -> str:
    """One answer, for a notebook or your own page. It has no script, and its styles reach only itself."""
    return _templates.get_template("fragment.html").render(card=Card(report), style=_static("answer.css"))


def write_check_page(path: Source, items: Iterable[Item]) -> None:
    """Write the page of `halluguard check --html`."""
    cards = [
        Card(report, name, prompt or "", read_evidence(context).passages)
        for name, prompt, context, report in items
    ]
    _write(path, "check.html", cards)


def write_eval_page(
    path: Source,
    rows: Iterable[Row],
    reports: Iterable[Report],
    evaluation: Evaluation,
    *,
    problems: Sequence[str] = (),
) -> None:
    """Write the page of `halluguard eval --html`. `problems` has a line for each row that was left out."""
    pairs = pair_up(rows, reports)
    labelled = [(row, report) for row, report in pairs if row.label is not None]
    failed_cases = set(evaluation.cases.failed if evaluation.cases else ())
    cards = [
        Card(
            replace(report, answer=row.response),
            row.id,
            row.prompt,
            row.context,
            labels=_compared(row, report) + ("case-failed",) * (row.id in failed_cases),
            spans=row.spans or (),
            task=row.task or row.kind,
        )
        for row, report in pairs
    ]
    plots = Plots.of(labelled, evaluation.threshold) if labelled else None
    _write(path, "eval.html", cards, evaluation=evaluation, plots=plots, problems=problems, measures=MEASURES)


def _compared(row: Row, report: Report) -> tuple[str, ...]:
    if row.label is None:
        return ()
    if report.threshold is None:
        return ("bad" if row.label else "good",)
    if row.label:
        return ("missed" if report.ok else "caught",)
    return ("cleared" if report.ok else "false-alarm",)


def _write(path: Source, template: str, cards: list[Card], **values: object) -> None:
    style, script = _static("answer.css", "page.css"), _static("answers.js", "slider.js")
    parts = _templates.get_template(template).generate(
        values,
        cards=sorted(enumerate(cards), key=lambda entry: entry[1].badness, reverse=True),
        counts=Counter(tag for card in cards for tag in card.tags),
        settings=dict.fromkeys((c.report.detector, c.report.threshold) for c in cards if c.report.sentences),
        at_once=AT_ONCE,
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'",
    )
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(parts)


def _static(*names: str) -> Markup:
    return Markup("\n".join((files(__package__) / "static" / name).read_text("utf-8") for name in names))


def _digest(source: str) -> str:
    """How a content security policy names the one style sheet, and the one script, that may run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
