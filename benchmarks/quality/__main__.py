"""`python -m benchmarks.quality --help`."""

from __future__ import annotations

import argparse
import math
import os
from pathlib import Path

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description="Score models on labelled sets.")
    parser.add_argument("what", choices=["table", "ablation"], help="every model and peer, or tasa-plus less one part")
    parser.add_argument("data", type=_path, help="a folder of sets, each with events.parquet and labels.parquet")
    parser.add_argument("scorer", type=_path, help="a script that takes embeddings and a set, and prints an AUC last")
    parser.add_argument("--coles-python", type=_path, help="a Python with coles-requirements.txt; else no CoLES row")
    parser.add_argument("--coles-minutes", type=float, default=math.inf, help="the most CPU time that it trains for")
    parser.add_argument(
        "--handmade", type=_path, help="a script that takes a set and a file, and writes features to it"
    )
    parser.add_argument("--sets", nargs="+", help="default: all")
    parser.add_argument("--methods", nargs="+", help="default: all")
    parser.add_argument("--seeds", type=int, default=3, help="for tasa-plus and its variants; a peer gets one")
    parser.add_argument("--results", type=_path, help="a file to add each result to, and to resume from")
    arguments = parser.parse_args()

    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))  # before any library that reads them is imported
    from benchmarks.quality import ablation, methods, results

    is_table = arguments.what == "table"
    available = methods.methods(arguments.handmade, arguments.coles_python, arguments.coles_minutes)
    available = available if is_table else ablation.methods()
    folders = {file.parent.name: file.parent for file in sorted(arguments.data.glob("*/events.parquet"))}
    if not folders:
        parser.error(f"no folder in {arguments.data} holds an events.parquet")
    for asked, known in (arguments.methods, available), (arguments.sets, folders):
        if unknown := set(asked or []) - set(known):
            parser.error(f"{', '.join(sorted(unknown))}: not among {', '.join(known)}")

    store = results.Results(arguments.scorer, arguments.results)
    measured = [
        store.get(name, available[name], folders[folder], seed)
        for name in arguments.methods or available
        for folder in arguments.sets or folders
        for seed in range(1 if is_table and name != "tasa-plus" else arguments.seeds)
    ]
    print(results.auc_table(measured))
    for table in [results.published_scores(measured)] if is_table else ablation.generated_tables():
        print(f"\n{table}")


def _path(text: str) -> Path:
    """Absolute, but with links kept: a virtual environment's Python is one."""
    return Path(text).absolute()


if __name__ == "__main__":
    main()
