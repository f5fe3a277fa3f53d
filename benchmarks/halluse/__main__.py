"""Measure HalluSE. Replies are kept in --folder, so a stopped run carries on. Empty it after a change."""

import argparse
from pathlib import Path

from benchmarks.halluse import claims
from benchmarks.halluse.recording import Recorded
from benchmarks.halluse.speed import speed
from benchmarks.halluse.splitters import splitters
from benchmarks.halluse.subjects import subjects
from benchmarks.llama_server import serve
from halluguard.models.generators import OpenAIGenerator
from halluguard.models.hub import cache_folder


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.halluse", description=__doc__)
    parser.add_argument(
        "what", choices=("claims", "fit", "paper", "passages", "evidence", "splitters", "subjects", "speed")
    )
    parser.add_argument("file", nargs="?", type=Path, help="labelled rows, for all but `subjects`")
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--threads", type=int, default=1, help="of the llama.cpp server")
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    folder = given.folder or cache_folder("halluse-benchmark")
    model = Recorded(given.model, folder)
    match given.what:
        case "subjects":
            with serve(given.model, slots=6, threads=given.threads, context=1024, quantisation="Q4_0") as url:
                subjects(OpenAIGenerator(url, temperature=0, seed=0), folder)
        case _ if given.file is None:
            parser.error(f"{given.what} needs a file of labelled rows")
        case "claims":
            claims.closed_book(claims.sample_rows(given.file, given.rows), model)
        case "speed":
            speed(claims.sample_rows(given.file, given.rows), given.model)
        case "fit":
            claims.fit(claims.sample_rows(given.file, given.rows), model)
        case "paper":
            claims.paper(claims.sample_rows(given.file, given.rows), model, folder)
        case "passages":
            claims.passages(given.file, given.rows, model)
        case "evidence":
            claims.with_evidence(claims.sample_rows(given.file, given.rows), model, injected=given.rows // 3)
        case "splitters":
            splitters(given.file, model, given.rows)


if __name__ == "__main__":
    main()
