"""Stage 3, and the ways that what is published changes: promotion, rollback, and retiring a space."""

from __future__ import annotations

from dataclasses import replace

from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.pipeline.cut_off import cut_off
from tasa.pipeline.publish import publish_run
from tasa.registry.records import deleted_versions, record_change, record_publication
from tasa.registry.tracking import Tracker
from tasa.registry.versions import ModelVersion
from tasa.reporting.summaries import EmbedSummary
from tasa.store.delta import retry_on_conflict
from tasa.store.embeddings import Embeddings, Publication
from tasa.store.events import Events
from tasa.store.home import Home

_ROLLBACK_DEPTH = 20


@retry_on_conflict
def embed(home: Home, as_of: int | None = None, *, full: bool = False) -> EmbedSummary:
    """Embed the new and changed users with the champion, or with `full` everyone."""
    with home.lock():
        events, table = Events(home), Embeddings(home)
        if table.publication is None and table.rows:
            return EmbedSummary.of(_republish(home))
        last = table.published
        until = cut_off(as_of, events, last)
        if as_of is not None and as_of < last.as_of:
            message = f"{too_early(as_of, last)} `tasa export embeddings --as-of` reads the past."
            return EmbedSummary(False, message, last.model_version, last.space, clock.iso(last.as_of))
        model = ModelVersion(home, last.model_version)
        draft = replace(last, as_of=until, chosen_as_of=as_of or last.chosen_as_of)
        published = publish_run(model, events, table, draft, full=full)
    record_publication(home, published)
    return EmbedSummary.of(published)


@retry_on_conflict
def rollback(home: Home) -> EmbedSummary:
    """Publish the champion before this one, over the current events. Versions deleted in MLflow are passed over."""
    with home.lock():
        last = Embeddings(home).published
        earlier, passed_over = list(last.earlier_champions), ""
        deleted = deleted_versions(home, earlier)
        while earlier and earlier[-1] in deleted:
            passed_over += f" Version {earlier.pop()} was deleted in MLflow."
        if not earlier:
            raise TasaError(f"There is no champion before version {last.model_version} to roll back to.{passed_over}")
        version, reason = earlier.pop(), f"Rolled back from version {last.model_version}.{passed_over}"
        published = publish_model(home, version, None, reason, earlier)
    record_publication(home, published)
    record_change(home, "rollback", last.model_version, version, reason)
    return _changed(last, published)


@retry_on_conflict
def promote(home: Home, version: int) -> EmbedSummary:
    """Publish a registered version over the current events, whatever the gate said of it."""
    if deleted_versions(home, [version]):
        raise TasaError(f"There is no version {version} in the registry.")
    with home.lock():
        last = Embeddings(home).publication
        if last and last.model_version == version:
            message = f"Version {version} is the champion already."
            return EmbedSummary(False, message, version, last.space, clock.iso(last.as_of))
        published = publish_model(home, version, None, "Promoted by hand.")
    record_publication(home, published)
    record_change(home, "promotion", last.model_version if last else None, version, published.reason)
    return _changed(last, published)


@retry_on_conflict
def retire(home: Home, space: str) -> None:
    with home.lock():
        table = Embeddings(home)
        served = dict(table.published.earlier_spaces)
        if served.pop(space, None) is None:
            which = "is the champion's own" if space == table.published.space else "is not being served"
            raise TasaError(f"The space {space} {which}. The earlier spaces are: {', '.join(served) or 'none'}.")
        table.publish(replace(table.published, earlier_spaces=served), [], full=False)


def _changed(last: Publication | None, published: Publication) -> EmbedSummary:
    moved = (
        f"The space changed with it; {last.space} is still served. " if last and last.space != published.space else ""
    )
    return EmbedSummary.of(published, f"{published.reason} {moved}")


def publish_model(
    home: Home, version: int, as_of: int | None, reason: str, earlier_champions: list[int] | None = None
) -> Publication:
    """Re-embed everyone from the events as they stand now. Must be called under the write lock."""
    model = ModelVersion(home, version)
    events, table, metadata = Events(home), Embeddings(home), model.fitted.metadata
    last = table.publication
    if earlier_champions is None:
        earlier_champions = [*last.earlier_champions, last.model_version] if last else []
    spaces = {**last.earlier_spaces, last.space: last.model_version} if last else {}
    ends = {**last.training_ends, str(last.model_version): last.trained_until} if last else {}
    draft = Publication(
        model_version=version,
        model_name=metadata.recipe.name,
        space=metadata.space,
        stored_dimensions=model.fitted.stored_dimensions,
        idle=metadata.idle,
        trained_until=metadata.recipe.until,
        as_of=cut_off(as_of, events, last),
        chosen_as_of=as_of or (last.chosen_as_of if last else None),
        reason=reason,
        earlier_champions=earlier_champions[-_ROLLBACK_DEPTH:],
        training_ends={
            version: end for version, end in ends.items() if int(version) in earlier_champions[-_ROLLBACK_DEPTH:]
        },
        earlier_spaces={space: served for space, served in spaces.items() if space != metadata.space},
    )
    return publish_run(model, events, table, draft, full=True)


def _republish(home: Home) -> Publication:
    """A clean-up of the log by another tool can take the only note of a format 1 table. The alias still mirrors it."""
    reason = "Published again, since another tool removed the table's record of its run."
    return publish_model(home, Tracker(home).champion(), None, reason)


def too_early(as_of: int, published: Publication) -> str:
    return f"Nothing was published: {clock.iso(as_of)} is earlier than the published {clock.iso(published.as_of)}."
