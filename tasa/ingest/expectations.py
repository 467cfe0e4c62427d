"""Great Expectations: it judges the figures of tasa's own checks, and the events by the team's own expectations."""

from __future__ import annotations

import json
import logging
from contextlib import suppress
from functools import cache
from typing import Any

import polars as pl

from tasa.config import Expectation, Source
from tasa.core.errors import TasaError
from tasa.core.schema import CATEGORIES, public_names, schema_with
from tasa.ingest.delivery import Delivery
from tasa.ingest.table import plain

_TEXT_ARGUMENTS = ("column", "regex", "like_pattern", "strftime", "type_")


def judge(figures: dict[str, list[float]], limits: dict[str, float]) -> dict[str, list[int]]:
    """The rows that are past each limit."""
    gx = _library()
    between = gx.expectations.ExpectColumnValuesToBeBetween
    results = _validate(pl.DataFrame(figures), [between(column=c, max_value=limit) for c, limit in limits.items()])
    return {one.expectation_config.kwargs["column"]: one.result["unexpected_index_list"] for one in results}


def unmet_expectations(delivery: Delivery, source: Source) -> list[str]:
    """In words, with counts and never with values, which may be personal."""
    stored = public_names(delivery.stored_columns)
    roles = {
        "user_id": source.user_column,
        "value": source.value_column,
        **dict(zip(CATEGORIES, source.category_column, strict=False)),
    }
    columns = {plain(name): column for column, name in (*roles.items(), *stored.items()) if name}
    unmet = []
    for wanted in source.expectations:
        arguments = wanted.model_dump(exclude={"type"})
        named = [value for key, value in arguments.items() if key.startswith("column")]
        names = [name for value in named for name in ([value] if isinstance(value, str) else value)] or ["timestamp"]
        what = f"`{wanted.type}` on {', '.join(names)}" if named else f"`{wanted.type}`"
        if absent := [name for name in names if columns.get(plain(name)) not in stored]:
            unmet.append(f"{what} fails, as its events have no {absent[0]!r} (they have {', '.join(stored.values())})")
            continue
        parts = [pl.scan_parquet(part, glob=False) for part in delivery.staged]
        chosen = {name: columns[plain(name)] for name in names}
        blank = pl.DataFrame(schema_with(delivery.stored_columns).empty_table()).lazy()
        events = pl.concat([blank, *parts], how="diagonal_relaxed").select(**chosen).collect()
        (result,) = _validate(events, [_expectation(wanted, delivery.source, events.dtypes[0] == pl.String)], "BASIC")
        if not result.success:
            count = result.result.get("unexpected_count")
            unmet.append(f"{what} fails" + (f" for {count:,} of its {len(events):,} events" if count else ""))
    return unmet


def _expectation(wanted: Expectation, source: str, is_text: bool) -> Any:
    """tasa.yaml leaves every value as text, so numbers and switches are converted here."""

    def typed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(typed, value))
        with suppress(ValueError, TypeError):
            return json.loads(value)
        return value

    arguments = {
        key: value if key.startswith(_TEXT_ARGUMENTS) or (is_text and key == "value_set") else typed(value)
        for key, value in wanted.model_dump(exclude={"type"}).items()
    }
    kinds = {plain(name): kind for name, kind in vars(_library().expectations).items() if name.startswith("Expect")}
    if plain(wanted.type) not in kinds:
        raise TasaError(f"`sources.{source}.expectations`: Great Expectations has no `{wanted.type}`.")
    try:
        return kinds[plain(wanted.type)](**arguments)
    except (ValueError, _library().exceptions.GreatExpectationsError) as error:
        raise TasaError(f"`sources.{source}.expectations`: {' '.join(str(error).split())}") from None


def _validate(rows: pl.DataFrame, expectations: list[Any], detail: str = "COMPLETE") -> list[Any]:
    gx = _library()
    settings = gx.data_context.types.base
    config = settings.DataContextConfig(
        store_backend_defaults=settings.InMemoryStoreBackendDefaults(),
        progress_bars=settings.ProgressBarsConfig(globally=False),
    )
    context = gx.get_context(config, mode="ephemeral")
    definition = (
        context.data_sources.add_pandas("tasa").add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")
    )
    batch = definition.get_batch({"dataframe": rows.to_pandas()})
    results = batch.validate(gx.ExpectationSuite("checks", expectations=expectations), result_format=detail).results
    for result in results:
        # An error inside Great Expectations looks like a failed expectation, but has no result.
        if not result.success and not result.result and result.exception_info.get("raised_exception", True):
            config = result.expectation_config
            raise TasaError(
                f"Great Expectations could not apply `{config.type}` to {config.kwargs.get('column', 'the events')}."
            )
    return results


@cache
def _library() -> Any:
    """It sets its own logger to INFO as it is imported, which would fill a task's log."""
    silenced = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        import great_expectations
    finally:
        logging.disable(silenced)
    logging.getLogger("great_expectations").setLevel(logging.ERROR)
    return great_expectations
