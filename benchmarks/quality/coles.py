"""The CoLES peer, by pytorch-lifestream: `python coles.py EVENTS OUT SEED [MINUTES]`, under coles-requirements.txt.

It imports nothing of this project. MINUTES bounds the CPU time of training. The last line that it prints is the
CPU seconds that fitting and embedding took.
"""

from __future__ import annotations

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytorch_lightning as lightning
import torch
from ptls.data_load.utils import collate_feature_dict
from ptls.frames import PtlsDataModule
from ptls.frames.coles import ColesDataset, CoLESModule
from ptls.frames.coles.split_strategy import SampleSlices
from ptls.nn import RnnSeqEncoder, TrxEncoder

DIMENSIONS = 100
EPOCHS = 20
SLICES = 5
BATCH = 128
MIN_USERS = 3

Record = dict[str, torch.Tensor]


def columns_of(events: pd.DataFrame) -> Record:
    """Ids for each column of strings (0 pads, 1 is rare), and logarithms of the gap and of each number."""
    seconds = (events["timestamp"] - events["timestamp"].min()).dt.total_seconds()
    columns = {"event_time": seconds, "gap": np.log1p(seconds.groupby(events["user_id"]).diff().fillna(0))}
    for name in events.select_dtypes("number"):
        value = events[name].fillna(0)
        columns[name] = np.sign(value) * np.log1p(value.abs())
    tensors = {name: torch.tensor(column.to_numpy(), dtype=torch.float32) for name, column in columns.items()}
    for name in events.columns.difference(["user_id", "timestamp", *columns]):
        common = events.groupby(name)["user_id"].transform("nunique") >= MIN_USERS
        tensors[name] = torch.tensor(pd.factorize(events[name].where(common))[0] + 2)
    return tensors


class CpuBudget(lightning.Callback):
    """Stops training after this many minutes of CPU time, so that a busy machine does not shorten it."""

    def __init__(self, minutes: float) -> None:
        self.deadline = time.process_time() + 60 * minutes

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: object, **__: object) -> None:
        trainer.should_stop = time.process_time() > self.deadline


def embed(events: pd.DataFrame, minutes: float) -> pd.DataFrame:
    events = events.sort_values(["user_id", "timestamp"], ignore_index=True)
    lengths = events.groupby("user_id", sort=False).size()
    columns = columns_of(events)
    trails = zip(*(column.split(lengths.tolist()) for column in columns.values()), strict=True)
    records = [dict(zip(columns, trail, strict=True)) for trail in trails]

    ids = [name for name, column in columns.items() if not column.is_floating_point()]
    encoder = RnnSeqEncoder(
        trx_encoder=TrxEncoder(
            embeddings={name: {"in": int(columns[name].max()) + 1, "out": 32} for name in ids},
            numeric_values={name: "identity" for name in columns if name not in ("event_time", *ids)},
        ),
        hidden_size=DIMENSIONS,
        type="gru",
    )
    module = CoLESModule(
        seq_encoder=encoder,
        optimizer_partial=partial(torch.optim.Adam, lr=0.002),
        lr_scheduler_partial=partial(torch.optim.lr_scheduler.StepLR, step_size=10, gamma=0.5),
    )
    shortest = int(np.clip(lengths.median() // 4, 2, 25))
    slices = ColesDataset(records, SampleSlices(split_count=SLICES, cnt_min=shortest, cnt_max=100))
    trainer = lightning.Trainer(
        max_epochs=EPOCHS,
        accelerator="cpu",
        callbacks=[CpuBudget(minutes)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(module, PtlsDataModule(train_data=slices, train_batch_size=BATCH))
    print(f"{trainer.global_step} steps, at {trainer.num_training_batches} to an epoch")

    encoder.eval()
    vectors = np.zeros((len(records), DIMENSIONS), np.float32)
    with torch.no_grad():
        for rows in np.array_split(np.argsort(lengths.to_numpy()), -(-len(records) // BATCH)):
            vectors[rows] = encoder(collate_feature_dict([records[row] for row in rows])).numpy()
    return pd.DataFrame({"user_id": lengths.index, "embedding": list(vectors)})


def main(events_file: str, out: str, seed: str, minutes: str = "inf") -> None:
    lightning.seed_everything(int(seed))
    events = pd.read_parquet(events_file)
    started = time.process_time()
    embeddings = embed(events, float(minutes))
    seconds = time.process_time() - started
    embeddings.to_parquet(out)
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
