"""Training `tasa`, against the paper's recipe in plain PyTorch: exact softmax, dense Adam, random batches of 64.

python -m benchmarks.speed.training
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from benchmarks import synthetic
from benchmarks.speed.measure import apart, stopwatch
from tasa.core.options import Options
from tasa.core.trails import Corpus, Trails
from tasa.models.tasa import Tasa
from tasa.training.loop import fit

_TOKENS = synthetic.ACTIVITIES + 3
_START, _END = _TOKENS - 2, _TOKENS - 1


class PlainTasa(nn.Module):
    """It scores only the real steps, which is kinder to it than scoring the padding too."""

    def __init__(self) -> None:
        super().__init__()
        self.activities, self.influence = nn.Embedding(_TOKENS, 100), nn.Embedding(_TOKENS, 2)
        self.encoder, self.decoder = nn.LSTM(100, 100, batch_first=True), nn.LSTM(100, 100, batch_first=True)
        self.output = nn.Linear(100, _TOKENS)

    def scored(self, activities: list[Tensor], stops: list[Tensor]) -> nn.utils.rnn.PackedSequence:
        padded = pad_sequence(activities, batch_first=True)
        theta, mu = self.influence(padded).unbind(-1)
        inputs = torch.sigmoid(theta + mu * pad_sequence(stops, batch_first=True))[..., None] * self.activities(padded)
        return pack_padded_sequence(inputs, list(map(len, activities)), batch_first=True, enforce_sorted=False)

    def forward(self, trails: Trails) -> Tensor:
        activities = list(torch.from_numpy(trails.activity).long().split(trails.lengths.tolist()))
        times = torch.from_numpy(trails.time).split(trails.lengths.tolist())
        stops = [((time - time[0]) / max(1, int(time[-1] - time[0]))).float() for time in times]
        closed = [nn.functional.pad(one, (0, 1), value=_END) for one in activities]
        opened = [nn.functional.pad(one, (1, 0), value=_START) for one in activities]
        _, state = self.encoder(self.scored(closed, [nn.functional.pad(one, (0, 1), value=1) for one in stops]))
        outputs, _ = self.decoder(self.scored(opened, [nn.functional.pad(one, (1, 0)) for one in stops]), state)
        targets = pack_padded_sequence(pad_sequence(closed), list(map(len, closed)), enforce_sorted=False)
        return nn.functional.cross_entropy(self.output(outputs.data), targets.data)


def _trails(users: int) -> Trails:
    trails = synthetic.trails(users)
    return trails.take(np.flatnonzero(trails.lengths >= 3))


def plain(steps: int = 6) -> tuple[float, int]:
    trails, model = _trails(2_000), PlainTasa()
    optimiser = torch.optim.Adam(model.parameters())

    def step(number: int) -> int:
        batch = trails.take(np.arange(64) + 64 * number)
        optimiser.zero_grad()
        model(batch).backward()
        optimiser.step()
        return len(batch.time)

    step(steps)
    with stopwatch() as elapsed:
        events = sum(map(step, range(steps)))
        return elapsed(), events


def ours(users: int = 60_000) -> tuple[float, int]:
    trails = _trails(users)
    corpus = Corpus([trails], trails.take(np.arange(0)), int(trails.time.max()) + 1)
    return fit(Tasa, synthetic.SIZES, Options(epochs=1), corpus)[1].seconds, len(trails.time)


if __name__ == "__main__":
    runs = {"plain PyTorch": apart(plain), "tasa": apart(ours)}
    rates = [run.result / run.seconds for run in runs.values()]
    for (name, run), rate in zip(runs.items(), rates, strict=True):
        print(f"{name}: {rate:,.0f} events/s ({run})")
    print(f"ratio: {rates[1] / rates[0]:.0f}×")
