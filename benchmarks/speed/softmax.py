"""What candidate sampling costs `tasa` in AUC, on sets whose vocabulary is small enough for the exact softmax.

python -m benchmarks.speed.softmax SCORER SET_FOLDER...
"""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.quality.methods import embedder, in_process
from benchmarks.quality.results import Results

_SEEDS = 4  # one seed alone moves the AUC by more than the difference that is looked for

if __name__ == "__main__":
    scorer, *folders = (Path(argument).absolute() for argument in sys.argv[1:])
    results = Results(scorer, None)
    for folder in folders:
        for loss in ("sampled", "exact"):
            method = partial(in_process, partial(embedder, model="tasa", loss=loss))
            aucs = [results.get(loss, method, folder, seed).auc for seed in range(_SEEDS)]
            print(f"{folder.name}, {loss}: {fmean(aucs):.4f} ({min(aucs):.4f} to {max(aucs):.4f})", flush=True)
