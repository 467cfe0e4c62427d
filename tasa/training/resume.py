"""What an interrupted training run leaves for the next: its MLflow run, and its last checkpoint."""

from __future__ import annotations

import json
import shutil
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from tasa.core.files import read_json, replacing, write_json
from tasa.training.loop import History, Tensors


class ResumeState:
    """Only a run of the same release and `inputs` may pick up the work; any other clears it. Used under the lock."""

    def __init__(self, folder: Path, inputs: dict[str, Any]) -> None:
        self._folder = folder
        self._note = folder / "attempt.json"
        self.checkpoint = CheckpointFile(folder / "checkpoint.safetensors")
        self._inputs = inputs = {**inputs, "folder": str(folder), "tasa": metadata.version("tasa")}
        note = read_json(self._note, {})
        self.run_id: str | None = note["run_id"] if note.get("inputs") == inputs else None
        self.champion: int | None = note.get("champion")
        self.abandoned_run: str | None = None if self.run_id else note.get("run_id")

    def begin(self, run_id: str, champion: int | None) -> None:
        self.end()
        self.run_id, self.champion = run_id, champion
        write_json(self._note, {"inputs": self._inputs, "run_id": run_id, "champion": champion})

    def end(self) -> None:
        self._note.unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)


@dataclass(frozen=True)
class CheckpointFile:
    path: Path

    def load(self) -> tuple[Tensors, History] | None:
        try:
            with safe_open(self.path, "pt") as file:
                history = History(**json.loads(file.metadata()["history"]))
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (FileNotFoundError, SafetensorError):
            return None
        return tensors, history

    def save(self, tensors: Tensors, history: History) -> None:
        on_cpu = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
        with replacing(self.path) as draft:
            draft.write_bytes(save(on_cpu, {"history": json.dumps(asdict(history))}))
