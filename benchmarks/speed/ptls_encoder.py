"""pytorch-lifestream's LSTM of the same size as `tasa`'s, on the trails in an .npz file. Prints the seconds.

It runs in the peer's own environment, and imports nothing of this project.
"""

import sys
import time

import numpy as np
import torch
from ptls.data_load.utils import collate_feature_dict
from ptls.nn import RnnSeqEncoder, TrxEncoder


def main(path: str, activities: int, batch: int = 512) -> None:
    saved = np.load(path)
    lengths = np.diff(saved["offsets"]).tolist()
    columns = (torch.from_numpy(saved[name]).long().split(lengths) for name in ("activity", "time"))
    records = [{"activity": activity, "event_time": times} for activity, times in zip(*columns, strict=True)]
    inputs = TrxEncoder(embeddings={"activity": {"in": activities, "out": 100}})
    encoder = RnnSeqEncoder(trx_encoder=inputs, hidden_size=100, type="lstm").eval()
    started = time.perf_counter()
    with torch.inference_mode():
        for first in range(0, len(records), batch):
            encoder(collate_feature_dict(records[first : first + batch]))
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
