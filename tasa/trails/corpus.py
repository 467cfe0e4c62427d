"""The trails that a model trains on, kept on disk where they need not fit in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tasa.core.progress import track
from tasa.core.trails import MAX_SAMPLED_EVENTS, Corpus, Trails
from tasa.store.db import Database, ShardMap, map_here
from tasa.trails.build import HELD_OUT_STRIDE, Selection, UserTrails, read_shard, shards
from tasa.trails.vocabulary import Vocabulary

_HELD_OUT_USERS = 10_000
_HELD_OUT_EVENTS = 500_000


@dataclass(frozen=True)
class _Shards(Sequence[Trails]):
    """Each is in memory, or in a folder from which it is mapped when it is asked for."""

    parts: list[Trails | Path]

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(part := self.parts[index], Trails):
            return part
        return Trails.from_arrays({file.stem: np.asarray(np.load(file, "r")) for file in part.glob("*.npy")})


def build_corpus(
    db: Database, vocabulary: Vocabulary, selection: Selection, folder: Path | None, map_shards: ShardMap = map_here
) -> tuple[Corpus, list[UserTrails]]:
    """With no folder, the trails stay in memory, and are also returned with their users."""
    ranges = shards(db, selection)
    training: list[Trails | Path] = []
    held_out: list[Trails] = []
    results = map_shards(_build_shard, db, ranges, vocabulary, selection, folder, len(ranges) == 1)
    whole: list[UserTrails] = []
    for saved, spared, part in track(results, "Building trails", len(ranges)):
        whole += [part] if part else []
        training += [saved] if saved else []
        if sum(len(trails.time) for trails in held_out) < _HELD_OUT_EVENTS:
            held_out.append(spared)
    everyone = Trails.concatenate(held_out)
    count = min(_HELD_OUT_USERS, int(np.searchsorted(everyone.offsets[:-1], _HELD_OUT_EVENTS)))
    return Corpus(_Shards(training), everyone.take(np.arange(count)), selection.until), whole


def _build_shard(
    db: Database, shard: range, vocabulary: Vocabulary, selection: Selection, parent: Path | None, is_everyone: bool
) -> tuple[Trails | Path | None, Trails, UserTrails | None]:
    """The shard's training trails or their folder, if any; its held-out trails; and with no folder, all of it."""
    part = read_shard(db, vocabulary, selection, shard)
    is_held_out = part.buckets % HELD_OUT_STRIDE == 0
    if is_everyone and is_held_out.all():  # a handful of users: there is nobody to spare
        is_held_out[:] = False
    training = part.trails.take(np.flatnonzero(~is_held_out))
    held_out = part.trails.take(np.flatnonzero(is_held_out)).last(MAX_SAMPLED_EVENTS)
    if parent is None or not len(training):
        return training if len(training) else None, held_out, None if parent else part
    (folder := parent / str(shard.start)).mkdir(parents=True, exist_ok=True)
    for name, array in training.arrays().items():
        np.save(folder / name, array)
    return folder, held_out, None
