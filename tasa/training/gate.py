"""Whether a candidate becomes the champion, and why."""

from __future__ import annotations

from dataclasses import dataclass, field

from tasa.config import TrainingSettings
from tasa.embedding.embedder import Embedder
from tasa.training.probe import MIN_USERS, Probe


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str
    metrics: dict[str, float] = field(default_factory=dict)


def judge(candidate: Embedder, champion: Embedder | str, probe: Probe | None, settings: TrainingSettings) -> Verdict:
    """Where there is nothing to compare with, `champion` is the reason why."""
    if probe is None:
        too_few = f"Too few held-out users to compare (it takes {MIN_USERS} with varied later activity)."
        return Verdict(True, champion if isinstance(champion, str) else too_few)
    new = probe.vectors(candidate)
    metrics = {"probe_auc": probe.score(new)}
    if isinstance(champion, str):
        return Verdict(True, champion, metrics)

    old = probe.vectors(champion)
    metrics["champion_probe_auc"] = before = probe.score(old)
    scores = f"Probe AUC {metrics['probe_auc']:.4f} against the champion's {before:.4f}"
    if before - metrics["probe_auc"] > settings.tolerance:
        return Verdict(False, f"{scores}: worse by more than the tolerance of {settings.tolerance}.", metrics)
    reason = f"{scores}, within the tolerance of {settings.tolerance}."
    if candidate.card.space != champion.card.space:
        return Verdict(True, f"{reason} Alignment is off, so it starts a new space.", metrics)

    metrics["stability_loss"] = loss = before - probe.score(old, new)
    reason += (
        f" A model fitted on the champion's vectors {'loses' if loss > 0 else 'gains'} {abs(loss):.4f} AUC on these"
    )
    if loss > settings.stability_tolerance:
        return Verdict(False, f"{reason}: more than the tolerance of {settings.stability_tolerance}.", metrics)
    return Verdict(True, f"{reason}.", metrics)
