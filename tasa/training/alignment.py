"""Keeping a new model in the champion's space, so that models fitted on the old vectors go on working.

Each new column takes the place of the old one that it correlates with best, with that one's sign, centre and scale.
So the vectors keep the new model's own columns, which a refitted consumer does best on, and each keeps its name.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from tasa.core.trails import Array
from tasa.embedding.fitted import FittedModel
from tasa.store.db import Database
from tasa.trails.build import Sample, Selection

_EVENTS = 1_000_000
_USERS = 20_000
_AVOIDABLE_ERROR = 0.05  # of the old columns' variance: what matching may lose against least squares
_RIDGE_USERS = 20
_MIN_USERS = 50
_SAME_COLUMN = 0.9  # the correlation above which two columns measure one thing


def align(db: Database, candidate: FittedModel, champion: FittedModel) -> FittedModel:
    """Both models embed the same trails, and the candidate gets the map that takes its vectors to the champion's."""
    until = candidate.metadata.recipe.until
    sample = Sample.draw(db, Selection(until=until), _EVENTS)
    mine, theirs = (sample.read(db, fitted.vocabulary) for fitted in (candidate, champion))
    users = np.arange(min(len(mine), _USERS))

    def blocks(time: int) -> list[Array]:
        """Of the users for whom both models have one."""
        times = np.full(len(users), time)
        pair = [
            fitted.encode(trails.before(users, times)) for fitted, trails in ((candidate, mine), (champion, theirs))
        ]
        return [one[~np.isnan(pair[0][:, 0] + pair[1][:, 0])].astype(np.float64) for one in pair]

    # A champion from before a stray date was set aside takes years of idleness for typical. Its curves are of no use.
    idle = champion.metadata.idle.append_to(np.zeros((len(mine), 0), np.float32), until - mine.last_time)
    is_skewed = champion.metadata.recipe.until > until and idle.size and (idle[:, 0] < 0).all()
    curves = candidate.metadata.idle if is_skewed else champion.metadata.idle
    metadata = replace(candidate.metadata, space=champion.metadata.space, idle=curves)
    new, old = blocks(until)
    if not len(new):
        return replace(candidate, metadata=metadata)
    alignment, sources, signs = column_map(new, old)
    if (
        champion.metadata.recipe.until < until
        and len((before := blocks(champion.metadata.recipe.until))[0]) >= _MIN_USERS
    ):
        alignment = _without_staleness(alignment, new, *before)
    own = candidate.dimensions()
    names = [own[source] if sign > 0 else own[source].negated() for source, sign in zip(sources, signs, strict=True)]
    return replace(candidate, metadata=replace(metadata, dimensions=names + own[len(names) :]), alignment=alignment)


def column_map(new: Array, old: Array) -> tuple[Array, Array, Array]:
    """An affine map from `new` to `old`; and for each old column, the new one that takes its place, and its sign.

    Where the matched columns are too far from the old ones, the map moves towards least squares, but no further than
    it must. It never gets there, so the vectors still hold whatever the old ones could not say.
    """
    is_new, is_old = np.ptp(new, axis=0) > 0, np.ptp(old, axis=0) > 0
    new_scale, old_scale = np.where(is_new, new.std(axis=0), 1), np.where(is_old, old.std(axis=0), 1)
    x, y = (new - new.mean(axis=0)) / new_scale * is_new, (old - old.mean(axis=0)) / old_scale * is_old
    correlation, places = x.T @ y / len(x), np.arange(x.shape[1])
    sources = linear_sum_assignment(np.abs(correlation.T) + 1e-6 * np.eye(len(places)), maximize=True)[1]
    signs = np.where(correlation[sources, places] < 0, -1.0, 1.0)
    matched = np.zeros_like(correlation)
    matched[sources, places] = signs

    # A column that the champion left constant means nothing to any consumer, so it is free for a new one.
    correction = np.linalg.solve(x.T @ x + _RIDGE_USERS * np.eye(len(places)), x.T @ (y - x @ matched)) * is_old
    avoidable = np.square(x @ correction).sum() / max(1, len(x) * is_old.sum())
    mixed = matched + correction * (1 - np.sqrt(_AVOIDABLE_ERROR / max(avoidable, _AVOIDABLE_ERROR)))
    matrix = mixed * is_new[:, None] / new_scale[:, None] * np.where(is_old, old_scale, new_scale[sources])
    return np.vstack([matrix, old.mean(axis=0) - new.mean(axis=0) @ matrix]).astype(np.float32), sources, signs


def _without_staleness(alignment: Array, new: Array, new_before: Array, old_before: Array) -> Array:
    """The map, with each column's centre and scale as the champion had them on the events that it was trained on.

    On later events, whose activities it does not know, its columns drift. Copied at each retrain, that would add up.
    """
    now, before = (blocks @ alignment[:-1] + alignment[-1] for blocks in (new, new_before))
    covariance = ((before - before.mean(axis=0)) * old_before).mean(axis=0)
    is_same = covariance > _SAME_COLUMN * before.std(axis=0) * old_before.std(axis=0)
    mean = np.where(is_same, before.mean(axis=0), now.mean(axis=0))
    deviation = np.where(is_same, before.std(axis=0), now.std(axis=0))
    varies = (np.ptp(old_before, axis=0) > 0) & (deviation > 1e-6)
    scaled = alignment * np.where(varies, old_before.std(axis=0) / np.maximum(deviation, 1e-6), 1)
    scaled[-1] += varies * (old_before.mean(axis=0) - mean * old_before.std(axis=0) / np.maximum(deviation, 1e-6))
    return scaled.astype(np.float32)
