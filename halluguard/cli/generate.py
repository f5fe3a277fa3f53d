"""`halluguard generate`."""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import typer

from halluguard.cli.options import AsJson, ContextFiles, GuardOptions, load_model, with_option_groups
from halluguard.cli.terminal import complain, exit_with, plain, print_json, say
from halluguard.errors import HalluguardError, InputError
from halluguard.report import Report

_DONE = {"rewrite": "rewritten", "drop": "dropped"}


def _limit(help: str, least: int) -> Any:
    return typer.Option(metavar="N", min=least, help=help, rich_help_panel="Repair")


@with_option_groups
def generate(
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The question. - is standard input.")],
    model: Annotated[
        str,
        typer.Option(metavar="NAME_OR_URL", help="A hub name, a folder, or an OpenAI-compatible server."),
    ],
    context: ContextFiles = None,
    served_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model's name on a server that has several.")
    ] = None,
    temperature: Annotated[float | None, typer.Option(min=0, help="By default, the model's own.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Makes sampling repeatable.")] = None,
    *,
    options: GuardOptions,
    strategy: Annotated[
        Literal["following", "temperature"] | None,
        typer.Option(help="How to go on after a drop.", rich_help_panel="Repair"),
    ] = None,
    rewrite: Annotated[
        bool, typer.Option(help="Rewrite a sentence from its verified claims.", rich_help_panel="Repair")
    ] = True,
    max_tokens: Annotated[int | None, _limit("Stop after this many tokens.", 1)] = None,
    max_drops: Annotated[int | None, _limit("Stop after this many drops in a row.", 1)] = None,
    max_retries: Annotated[int | None, _limit("Send the model back at most this often.", 0)] = None,
    max_calls: Annotated[int | None, _limit("Stop after this many model calls.", 1)] = None,
    as_json: AsJson = False,
) -> None:
    """Have a model write an answer, and check and repair each sentence before it is printed.

    Exit status: 0 all shown, 1 something withheld, 2 the run failed.
    """
    from halluguard import Repair
    from halluguard.evidence.passages import read_evidence
    from halluguard.files import read_documents

    question = sys.stdin.read() if prompt == "-" else prompt
    if not question.strip():
        raise InputError("The prompt is empty. Give a question or an instruction.")
    passages = read_documents(context) if context else None
    if options.detector.name == "support" and not read_evidence(passages, question).passages:
        raise InputError("The support detector needs evidence. Add --context FILE, or --detector halluse.")
    given = {
        "strategy": strategy,
        "max_tokens": max_tokens,
        "max_drops": max_drops,
        "max_retries": max_retries,
        "max_calls": max_calls,
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    guard = options.load(repair=Repair(rewrite=rewrite, **settings))
    generator = load_model(
        model, served_model, flags=("--model", "--served-model"), temperature=temperature, seed=seed
    )
    with guard.generate(question, generator=generator, context=passages) as stream:
        failure = _follow(stream, show=not as_json)
    report = stream.report
    if failure := failure or report.error:
        complain(failure)
    if as_json:
        print_json({"id": None, **report.to_dict(), **({"ok": False, "error": failure} if failure else {})})
    elif not failure:
        say(_summary(report), *(f"Note: {note}" for note in report.notes), style="dim", stderr=True)
    exit_with(failed=failure, withheld=not report.ok)


def _follow(stream: Iterable[str], *, show: bool) -> str | None:
    """Read the stream to its end, and give the failure that ended it, if one did."""
    last = "\n"
    try:
        for text in stream:
            if show and text:
                print(plain(last := text).plain, end="", flush=True)
    except HalluguardError as error:
        return str(error)
    finally:
        if not last.endswith("\n"):
            print(flush=True)
    return None


def _summary(report: Report) -> str:
    actions = Counter[str](sentence.action for sentence in report.sentences)
    parts = [f"{actions[key]} {done}" for key, done in _DONE.items() if actions[key]]
    if reviewed := sum(sentence.reviewed for sentence in report.sentences):
        parts.append(f"{reviewed} reviewed")
    if report.stopped != "finished":
        parts.append(f"stopped at {report.stopped}")
    return f"[{', '.join(parts)}; --json gives the reasons]" if parts else ""
