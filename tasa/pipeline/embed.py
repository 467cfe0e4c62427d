"""Stage 3, and the two ways that the champion changes: promotion and rollback."""

from __future__ import annotations

from dataclasses import replace

from tasa.core import clock
from tasa.core.errors import TasaError
from tasa.pipeline.cut_off import cut_off
from tasa.pipeline.publish import publish_run
from tasa.registry.records import deleted_versions, record_publication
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
    return EmbedSummary.of(published, f"{reason} " + "The space changed with it. " * (published.space != last.space))


def publish_model(
    home: Home, version: int, as_of: int | None, reason: str, earlier_champions: list[int]
) -> Publication:
    """Re-embed everyone from the events as they stand now. Must be called under the write lock."""
    model = ModelVersion(home, version)
    events, table, metadata = Events(home), Embeddings(home), model.fitted.metadata
    draft = Publication(
        model_version=version,
        model_name=metadata.recipe.name,
        space=metadata.space,
        stored_dimensions=model.fitted.stored_dimensions,
        idle=metadata.idle,
        trained_until=metadata.recipe.until,
        as_of=cut_off(as_of, events, table.publication),
        chosen_as_of=as_of or (table.publication.chosen_as_of if table.publication else None),
        reason=reason,
        earlier_champions=earlier_champions[-_ROLLBACK_DEPTH:],
    )
    return publish_run(model, events, table, draft, full=True)


def _republish(home: Home) -> Publication:
    """A clean-up of the log by another tool can take the only note of a format 1 table. The alias still mirrors it."""
    reason = "Published again, since another tool removed the table's record of its run."
    return publish_model(home, Tracker(home).champion(), None, reason, [])


def too_early(as_of: int, published: Publication) -> str:
    return f"Nothing was published: {clock.iso(as_of)} is earlier than the published {clock.iso(published.as_of)}."
