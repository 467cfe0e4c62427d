"""The trails that a model trains on, kept on disk so that they need not fit in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from tasa.db import Database
from tasa.models.trails import Corpus, Trails
from tasa.progress import track
from tasa.trails.build import HELD_OUT_STRIDE, Selection, read_shard, shards
from tasa.trails.vocabulary import Vocabulary

_HELD_OUT_USERS = 10_000
_HELD_OUT_EVENTS = 500_000


class _Shards(Sequence[Trails]):
    def __init__(self) -> None:
        self.folders: list[Path] = []

    def add(self, trails: Trails, parent: Path) -> None:
        self.folders.append(folder := parent / f"shard-{len(self)}")
        folder.mkdir(parents=True)
        for column in fields(Trails):
            np.save(folder / column.name, getattr(trails, column.name))

    def __len__(self) -> int:
        return len(self.folders)

    def __getitem__(self, index: Any) -> Any:
        folder = self.folders[index]
        return Trails(*(np.asarray(np.load(folder / f"{column.name}.npy", "r")) for column in fields(Trails)))


def build_corpus(db: Database, vocabulary: Vocabulary, since: int, until: int, folder: Path) -> Corpus:
    selection = Selection(since, until)
    training, held_out = _Shards(), []
    ranges = shards(db, selection)
    for shard in track(ranges, "Building trails", len(ranges)):
        part = read_shard(db, vocabulary, selection, shard)
        is_held_out = part.buckets % HELD_OUT_STRIDE == 0
        if len(ranges) == 1 and is_held_out.all():  # a handful of users: there is nobody to spare
            is_held_out[:] = False
        if not is_held_out.all():
            training.add(part.trails.take(np.flatnonzero(~is_held_out)), folder)
        if sum(len(trails.time) for trails in held_out) < _HELD_OUT_EVENTS:
            held_out.append(part.trails.take(np.flatnonzero(is_held_out)))
    everyone = Trails.concatenate(held_out)
    count = min(_HELD_OUT_USERS, int(np.searchsorted(everyone.offsets[:-1], _HELD_OUT_EVENTS)))
    return Corpus(training, everyone.take(np.arange(count)), until)
