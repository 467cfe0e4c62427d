"""Running methods on sets, and the tables of what came out."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.quality.methods import Method, output_of


@dataclass(frozen=True)
class Result:
    method: str
    set: str
    seed: int
    auc: float
    few: float  # the AUC with few labels
    published: str | None  # what the scorer prints for a set that has a published split
    seconds: float


class Results:
    """Each result is added to `file` at once, and those already there are not measured again."""

    def __init__(self, scorer: Path, file: Path | None) -> None:
        self.scorer, self.file = scorer, file
        lines = file.read_text().splitlines() if file and file.exists() else []
        self.known = [Result(**json.loads(line)) for line in lines]

    def get(self, name: str, method: Method, folder: Path, seed: int) -> Result:
        for result in self.known:
            if (result.method, result.set, result.seed) == (name, folder.name, seed):
                return result
        with TemporaryDirectory() as scratch:
            out = Path(scratch) / "embeddings.parquet"
            seconds = method(folder / "events.parquet", out, seed)
            score = partial(output_of, sys.executable, self.scorer, out, folder)
            auc, few = (float(printed.split()[-1]) for printed in (score(), score("--few")))
            published = score("--published") if (folder / "splits.parquet").exists() else None
        line = json.dumps(asdict(result := Result(name, folder.name, seed, auc, few, published, seconds)))
        print(line, file=sys.stderr, flush=True)
        if self.file:
            with self.file.open("a") as file:
                file.write(line + "\n")
        return result


def auc_table(results: list[Result]) -> str:
    """Means over seeds."""
    rows = []
    for method in _distinct(result.method for result in results):
        own = [result for result in results if result.method == method]
        means = [*_by_set(own, lambda r: r.auc), fmean(r.auc for r in own), fmean(r.few for r in own)]
        rows.append([method, *(f"{mean:.4f}" for mean in means)])
    return markdown(["AUC", *_distinct(result.set for result in results), "Mean", "Few labels"], rows)


def published_scores(results: list[Result]) -> str:
    return "\n".join(f"{r.method}, {r.set}, seed {r.seed}:\n{r.published}" for r in results if r.published)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _by_set(results: list[Result], value: Callable[[Result], float]) -> list[float]:
    return [fmean(value(r) for r in results if r.set == name) for name in _distinct(r.set for r in results)]


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
