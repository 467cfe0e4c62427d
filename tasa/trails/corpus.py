"""The trails that a model trains on, kept on disk so that they need not fit in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tasa.core.progress import track
from tasa.core.trails import Corpus, Trails
from tasa.pipeline.cluster import Cluster
from tasa.store.db import Database
from tasa.trails.build import HELD_OUT_STRIDE, Selection, read_shard, shards
from tasa.trails.vocabulary import Vocabulary

_HELD_OUT_USERS = 10_000
_HELD_OUT_EVENTS = 500_000


@dataclass(frozen=True)
class _Shards(Sequence[Trails]):
    folders: list[Path]

    def __len__(self) -> int:
        return len(self.folders)

    def __getitem__(self, index: Any) -> Any:
        files = self.folders[index].glob("*.npy")
        return Trails.from_arrays({file.stem: np.asarray(np.load(file, "r")) for file in files})


def build_corpus(db: Database, vocabulary: Vocabulary, selection: Selection, folder: Path, cluster: Cluster) -> Corpus:
    ranges = shards(db, selection)
    training: list[Path] = []
    held_out: list[Trails] = []
    results = cluster.map(_build_shard, db, ranges, vocabulary, selection, folder, len(ranges) == 1)
    for saved, spared in track(results, "Building trails", len(ranges)):
        training += [saved] if saved else []
        if sum(len(trails.time) for trails in held_out) < _HELD_OUT_EVENTS:
            held_out.append(spared)
    everyone = Trails.concatenate(held_out)
    count = min(_HELD_OUT_USERS, int(np.searchsorted(everyone.offsets[:-1], _HELD_OUT_EVENTS)))
    return Corpus(_Shards(training), everyone.take(np.arange(count)), selection.until)


def _build_shard(
    db: Database, shard: range, vocabulary: Vocabulary, selection: Selection, parent: Path, is_everyone: bool
) -> tuple[Path | None, Trails]:
    """The folder of the shard's training trails, if it has any, and its held-out trails."""
    part = read_shard(db, vocabulary, selection, shard)
    is_held_out = part.buckets % HELD_OUT_STRIDE == 0
    if is_everyone and is_held_out.all():  # a handful of users: there is nobody to spare
        is_held_out[:] = False
    training, folder = part.trails.take(np.flatnonzero(~is_held_out)), parent / str(shard.start)
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in training.arrays().items():
        np.save(folder / name, array)
    return folder if len(training) else None, part.trails.take(np.flatnonzero(is_held_out))
