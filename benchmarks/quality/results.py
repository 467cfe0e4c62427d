"""Running methods on sets, and the tables of what came out."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.quality.methods import FIT, WHOLE, Method, Seconds, output_of


@dataclass(frozen=True)
class Result:
    method: str
    set: str
    seed: int
    auc: float
    seconds: Seconds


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
            auc = float(output_of(sys.executable, self.scorer, out, folder, folder=out.parent).split()[-1])
        line = json.dumps(asdict(result := Result(name, folder.name, seed, auc, seconds)))
        print(line, file=sys.stderr, flush=True)
        if self.file:
            with self.file.open("a") as file:
                file.write(line + "\n")
        return result


def auc_table(results: list[Result]) -> str:
    """Means over seeds, and the range of the seeds' own means over the sets."""
    sets, rows = _distinct(result.set for result in results), []
    for method in _distinct(result.method for result in results):
        own = [result for result in results if result.method == method]
        means = [*_means(own, lambda r: r.set, lambda r: r.auc), fmean(result.auc for result in own)]
        seeds = _means(own, lambda r: str(r.seed), lambda r: r.auc)
        spread = f"{len(seeds)}: {min(seeds):.4f} to {max(seeds):.4f}" if len(seeds) > 1 else "1"
        rows.append([method, *(f"{mean:.4f}" for mean in means), spread])
    return markdown(["AUC", *sets, "Mean", "Seeds"], rows)


def seconds_table(results: list[Result]) -> str:
    rows = []
    for method in _distinct(result.method for result in results):
        for span in (FIT, WHOLE):
            if own := [result for result in results if result.method == method and span in result.seconds]:
                means = _means(own, lambda r: r.set, lambda r, span=span: r.seconds[span])
                rows.append([method if span == FIT else f"{method}, {span}", *(f"{mean:.1f}" for mean in means)])
    return markdown([f"Seconds to {FIT}", *_distinct(result.set for result in results)], rows)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _means(results: list[Result], key: Callable[[Result], str], value: Callable[..., float]) -> list[float]:
    return [fmean(value(r) for r in results if key(r) == group) for group in _distinct(map(key, results))]


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
