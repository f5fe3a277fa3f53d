"""Closed-book generation: does the guard write about what the model knows, and abstain on what is made up?"""

from functools import partial
from pathlib import Path

from benchmarks.halluse.recording import Journal
from halluguard import Guard, Repair
from halluguard.models.generators import Generator

KNOWN = """Albert Einstein, Leonardo da Vinci, Abraham Lincoln, Charles Darwin, Cleopatra,
Ludwig van Beethoven, Mahatma Gandhi, Michael Jordan, Agatha Christie, Vincent van Gogh, the Eiffel Tower,
Tokyo, the Amazon River, the Great Wall of China, Microsoft, the Beatles, Moby-Dick, the French Revolution,
Jupiter, Harvard University"""
INVENTED = """Emil Drachenberg, Giovanna Tessarini, Thaddeus Wrenfield, Priya Ramanathan-Cole, Nefertakhet,
Anton Veshnyakovsky, Harold Pembridge, Marcus Delacroix-Obi, Edith Marlowe Finch, Joost van Aldermeer,
the Brennick Tower, Kazumigawa, the Ombrelo River, the Great Arch of Tolvania, Quantivex Systems,
the Copper Herons, The Salt Merchant of Ilvermoor, the Varnish Rebellion, Xelthar Prime,
Aldcroft University"""
MAX_TOKENS = 60


def subjects(model: Generator, folder: Path, known: str = KNOWN, invented: str = INVENTED) -> None:
    """It has written if a sentence with a claim was shown, and abstained otherwise."""
    guard = Guard(detector="halluse", repair=Repair(max_tokens=MAX_TOKENS))
    journal = Journal(folder / "subjects.jsonl")

    def answer(subject: str) -> dict[str, object]:
        with guard.generate(f"Write two short sentences about {subject}.", generator=model) as stream:
            "".join(stream)
        if stream.report.error:
            raise SystemExit(stream.report.error)
        return stream.report.to_dict()

    for title, listed in (("invented", invented), ("well-known", known)):
        names = [name.strip() for name in listed.split(",")]
        reports = [journal.get(f"{model.name} {name}", partial(answer, name)) for name in names]
        wrote = 0
        for name, report in zip(names, reports, strict=True):
            wrote += any(
                s["action"] == "rewrite" or (s["status"], s["action"]) == ("supported", "keep")
                for s in report["sentences"]
            )
            print(f"  {name}: {report['text']!r}")
        actions = [
            s["action"] for report in reports for s in report["sentences"] if s["status"] != "no_claim"
        ]
        counts = ", ".join(f"{action} {actions.count(action)}" for action in ("keep", "rewrite", "drop"))
        print(f"{title}: wrote about {wrote} of {len(names)}; sentences with a claim: {counts}")
