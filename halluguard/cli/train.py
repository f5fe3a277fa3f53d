"""`halluguard train`."""

from dataclasses import asdict
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated

import typer

from halluguard.cli.options import AsJson, ColumnNames, column_mapping
from halluguard.cli.terminal import print_json, progress, say
from halluguard.errors import InputError
from halluguard.imports import require_extra
from halluguard.training.settings import Level, Method, Settings

if TYPE_CHECKING:
    from halluguard.training.drafts import Draft
    from halluguard.training.tuning import Comparison

HELD_OUT = 0.2
_DEFAULTS = Settings()
_CCHD = "Paraphrases and CCHD"


def train(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE",
            help="Labelled rows, as for eval, or documents (.txt, .md, .json) or folders of them.",
            exists=True,
            allow_dash=True,
        ),
    ],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FOLDER", file_okay=False, help="Where to write.")
    ] = Path("checker"),
    base: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A DeBERTa-v3, BERT or Flan-T5 to start from, not our checker."),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="With --base, train all weights, not an adapter.")
    ] = False,
    epochs: Annotated[float, typer.Option(min=0.01)] = 2.0,
    learning_rate: Annotated[
        float | None, typer.Option(min=0, help="By default 1e-4, or with --base 3e-4, or with --full 3e-5.")
    ] = None,
    method: Annotated[
        Method, typer.Option(help="What to do with paraphrases.", rich_help_panel=_CCHD)
    ] = _DEFAULTS.method,
    translate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="THERE,BACK[,LANGUAGE]",
            help="Add a view by back-translation with these two models. May be repeated.",
            rich_help_panel=_CCHD,
        ),
    ] = None,
    instruct: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Add a view from an instruction model.", rich_help_panel=_CCHD),
    ] = None,
    level: Annotated[Level, typer.Option(help="What must agree.", rich_help_panel=_CCHD)] = _DEFAULTS.level,
    consistency_bound: Annotated[
        float, typer.Option(min=0, rich_help_panel=_CCHD)
    ] = _DEFAULTS.consistency_bound,
    label_bound: Annotated[float, typer.Option(min=0, rich_help_panel=_CCHD)] = _DEFAULTS.label_bound,
    column: ColumnNames = None,
    as_json: AsJson = False,
) -> None:
    """Train a checker on your own answers or documents, and compare it with the shipped one.

    A fifth of the sources is held out for that. The same command resumes an interrupted run.
    """
    require_extra("train", "Training", "accelerate", "matplotlib", "peft", "onnxscript")
    if full and not base:
        raise InputError("--full trains a pretrained model from the start. Name one with --base.")
    if method == Method.CROSS_ENTROPY and (translate or instruct):
        raise InputError("--method ce ignores paraphrases. Add --method cchd or --method augment.")
    if any(not 2 <= len(route.split(",")) <= 3 for route in translate or ()):
        raise InputError("--translate takes two models and optionally a language: THERE,BACK[,LANGUAGE].")
    from halluguard.training.data import hold_out

    drafts, synthetic = _read(files, column_mapping(column))
    learned, held_out = hold_out(drafts, HELD_OUT)

    from halluguard.models.checker.manifest import SHIPPED
    from halluguard.models.checker.preparing import keep_blueprint
    from halluguard.training import run, views
    from halluguard.training.examples import make_examples

    run.claim_folder(out)
    start = run.fresh_manifest(base, None if full else run.RANK) if base else SHIPPED
    if method != Method.CROSS_ENTROPY:
        learned = views.with_given_views(learned)
        makers: list[views.Paraphraser] = [views.BackTranslation(*r.split(",")) for r in translate or ()]
        makers += map(views.Instructed, instruct or ())
        for maker in makers or ([] if any(d.views for d in learned) else [views.BackTranslation()]):
            with progress("Paraphrasing", len({draft.sentence.text for draft in learned})) as advance:
                learned = views.with_views(learned, maker, advance)
        if not any(draft.views for draft in learned):
            raise InputError(
                "No paraphrase kept its sentence's facts. Name a better model, or use --method ce."
            )
    with progress("Finding evidence", len(drafts)) as advance:
        examples, tests = make_examples(learned, advance), make_examples(held_out, advance)
    rate = (3e-5 if full else 3e-4 if base else 1e-4) if learning_rate is None else learning_rate
    settings = Settings(
        method, level, epochs, rate, consistency_bound=consistency_bound, label_bound=label_bound
    )
    run.train_checker(examples, tests, start, settings, out)
    keep_blueprint(out)
    _print(run.compare_with_shipped(out, tests), out, synthetic=synthetic, as_json=as_json)


def _read(files: list[Path], columns: dict[str, str]) -> tuple[list["Draft"], bool]:
    """The drafts, and whether any come from documents."""
    from halluguard.training.data import read_training_rows
    from halluguard.training.documents import document_drafts, is_document
    from halluguard.training.drafts import drafts_from

    documents = [file for file in files if file.is_dir() or is_document(file, columns)]
    rows = read_training_rows((file for file in files if file not in documents), columns)
    return [*drafts_from(rows), *document_drafts(documents, Random(0))], bool(documents)


def _print(comparison: "Comparison", out: Path, *, synthetic: bool, as_json: bool) -> None:
    if as_json:
        print_json({**asdict(comparison), "verdict": comparison.verdict, "checker": str(out)})
        return
    estimates = {"new": comparison.trained, "shipped": comparison.shipped, "gain": comparison.gain}
    say(
        f"AUROC on {comparison.sentences} sentences from {comparison.sources} held-out sources:",
        *(
            f"  {name:8}{e.value * 100:5.1f} ({e.low * 100:.1f} to {e.high * 100:.1f})"
            for name, e in estimates.items()
        ),
        comparison.verdict,
        "Sentences made from documents are easier than real answers, and favour the new checker. "
        "Confirm with `halluguard eval` on labelled answers." * synthetic,
        f"Wrote {out}. Use it with --checker, or Guard(detector=Support(checker={str(out)!r})).",
    )
