"""What candidate sampling costs `tasa` in AUC, on sets whose vocabulary is small enough for the exact softmax.

python -m benchmarks.speed.softmax SCORER SET_FOLDER...
"""

from __future__ import annotations

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.measure import command, tasa


def auc(loss: str, folder: Path, scorer: str) -> float:
    with TemporaryDirectory() as scratch:
        home, out = Path(scratch, "home"), Path(scratch, "vectors.parquet")
        tasa(home, "run", folder / "events.parquet", "--model", "tasa", TASA_MODEL__LOSS=loss)
        tasa(home, "export", "embeddings", out)
        return float(command(sys.executable, scorer, out, folder).result.split()[-1])


if __name__ == "__main__":
    for folder in map(Path, sys.argv[2:]):
        sampled, exact = (auc(loss, folder, sys.argv[1]) for loss in ("sampled", "exact"))
        print(f"{folder.name}: sampled {sampled:.4f}, exact {exact:.4f}", flush=True)
