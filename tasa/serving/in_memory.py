"""The stored blocks in memory, with an index of lookalikes. Each daily run adds a layer, and changes no earlier one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tasa.core.trails import Array
from tasa.store.embeddings import Blocks, Embeddings

if TYPE_CHECKING:
    from tasa.serving.neighbours import Neighbours


class _Layer:
    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.rows = {user: row for row, user in enumerate(blocks.users.to_numpy(zero_copy_only=False))}
        self.index: Neighbours | None = None


@dataclass(frozen=True)
class InMemory:
    layers: list[_Layer]  # newest first
    files: frozenset[Path] = field(default_factory=frozenset)  # that they were read from

    @staticmethod
    def holding(blocks: Blocks) -> InMemory:
        return InMemory([_Layer(blocks)])

    @staticmethod
    def of(table: Embeddings, earlier: InMemory | None) -> InMemory:
        """If a file has left the table, as after a retrain, an erasure or a compaction, all is read again."""
        files = frozenset(table.files)
        if earlier is None or not earlier.files or not earlier.files <= files:
            return InMemory([_Layer(table.read())], files)
        added = [_Layer(table.only(files - earlier.files).read())] if files > earlier.files else []
        return InMemory([*added, *earlier.layers], files)

    @property
    def is_indexed(self) -> bool:
        return all(layer.index for layer in self.layers)

    def index(self) -> None:
        from tasa.serving.neighbours import Neighbours

        for layer in self.layers:
            layer.index = layer.index or Neighbours(layer.blocks.blocks, approximate=True)

    def look_up(self, users: Sequence[str | None]) -> tuple[Array, Array, Array]:
        """Blocks, last event times, and who is known."""
        blocks = np.zeros((len(users), self.layers[0].blocks.blocks.shape[1]), np.float32)
        last_event, seen = np.zeros(len(users), np.int64), np.zeros(len(users), bool)
        for layer in reversed(self.layers):
            if found := [(place, layer.rows[user]) for place, user in enumerate(users) if user in layer.rows]:
                places, rows = np.array(found).T
                blocks[places], last_event[places], seen[places] = (
                    layer.blocks.blocks[rows],
                    layer.blocks.last_event[rows],
                    True,
                )
        return blocks, last_event, seen

    def nearest(self, query: Array, count: int) -> list[tuple[float, str]]:
        """Negated similarities and users: at least `count` of each layer, or all, less those that a newer one has."""
        found: list[tuple[float, str]] = []
        for age, layer in enumerate(self.layers):
            assert layer.index is not None
            asked, current = count + age, list[tuple[float, str]]()
            while True:
                rows, similarities = layer.index.search(query, asked)
                pairs = zip((-similarities).tolist(), layer.blocks.users.take(rows).to_pylist(), strict=True)
                current = [pair for pair in pairs if not any(pair[1] in newer.rows for newer in self.layers[:age])]
                if len(current) >= count or len(rows) < asked:
                    break
                asked *= 2
            found += current
        return found
