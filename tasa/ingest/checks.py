"""Great Expectations judges every delivery before it is committed, from counts, and writes Data Docs."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tasa.config import EventSettings
from tasa.ingest.delivery import Delivery
from tasa.ingest.mapping import NO_USER

_KEPT_RESULTS = 30
_FEW = 10  # of so few, a share says nothing
_MAX_CONFLICT_SHARE = 0.1


@dataclass(frozen=True)
class _Check:
    column: str
    description: str
    limit: float
    measure: Callable[[Delivery], float]
    explain: Callable[[Delivery], str]


def data_docs(folder: Path) -> Path:
    return folder / "gx" / "uncommitted" / "data_docs" / "local_site" / "index.html"


def check_deliveries(deliveries: Sequence[Delivery], settings: EventSettings, folder: Path | None) -> None:
    """Sets `refusal` on each delivery that fails. With no folder, the same limits apply without Great Expectations."""
    checks = _checks(settings)
    if folder is None:
        failures = {c.column: [i for i, d in enumerate(deliveries) if c.measure(d) > c.limit] for c in checks}
    else:
        failures = _validate(deliveries, checks, folder)
    for check in checks:
        for index in failures[check.column]:
            deliveries[index].refusal = deliveries[index].refusal or check.explain(deliveries[index])


def _checks(settings: EventSettings) -> list[_Check]:
    return [
        _Check(
            "unreadable_file",
            "Each file can be read to its end, has the mapped columns, and is not ambiguous.",
            0,
            lambda delivery: delivery.refusal is not None,
            lambda delivery: str(delivery.refusal),
        ),
        _Check(
            "unreadable_share",
            f"At most {settings.max_unreadable_share:.0%} of a file's rows are unreadable, anonymous ones aside.",
            settings.max_unreadable_share,
            lambda delivery: delivery.unreadable / max(1, delivery.rows - delivery.rejected[NO_USER]),
            _explain_unreadable,
        ),
        _Check(
            "id_conflict_share",
            "Event ids identify events: they do not come again with other times.",
            _MAX_CONFLICT_SHARE,
            lambda delivery: (delivery.id_conflicts > _FEW) * delivery.id_conflicts / max(1, delivery.events),
            lambda delivery: (
                f"{delivery.id_conflicts:,} of its {delivery.events:,} events share their id with an event at another "
                "time. If they are different events, name a column that is unique, or none, with "
                f"{delivery.setting('event_id_column')}. If the times were corrected, reload the source with "
                f"`tasa ingest --replace {delivery.source}`."
            ),
        ),
        _Check(
            "merged_share",
            "Stripping personal data leaves at least half of a file's activities distinct.",
            0.5,
            _merged_share,
            lambda delivery: (
                f"stripping personal data ({', '.join(delivery.findings.stripped)}) would merge "
                f"{delivery.findings.shared_activities['written']:,} of its activities into "
                f"{delivery.findings.shared_activities['stripped']:,}. Set {delivery.setting('strip_personal_data')}: "
                "to false if they hold no personal data, or to true to strip them all the same."
            ),
        ),
    ]


def _merged_share(delivery: Delivery) -> float:
    written, stripped = (delivery.findings.shared_activities[name] for name in ("written", "stripped"))
    return 1 - stripped / written if written > _FEW else 0


def _explain_unreadable(delivery: Delivery) -> str:
    reason, count = next(item for item in delivery.rejected.most_common() if item[0] != NO_USER)
    advice = f", {delivery.findings.advice[reason]}" if reason in delivery.findings.advice else ""
    return f"{delivery.unreadable:,} of its {delivery.rows:,} rows are unreadable. {count:,}: {reason}{advice}."


def _validate(deliveries: Sequence[Delivery], checks: Sequence[_Check], folder: Path) -> dict[str, list[int]]:
    """The deliveries that fail each check."""
    import great_expectations as gx
    import pandas as pd
    from great_expectations.data_context.types.base import ProgressBarsConfig

    from tasa.ingest.data_docs import SITE

    logging.getLogger("great_expectations").setLevel(logging.ERROR)
    frame = pd.DataFrame({check.column: [float(check.measure(d)) for d in deliveries] for check in checks})
    # Data Docs render text as HTML, Markdown and templates, so a file's name is reduced to harmless characters.
    frame["file"] = [f"{index + 1}. {d.source}: {Path(str(d.origin)).name}" for index, d in enumerate(deliveries)]
    frame["file"] = frame["file"].str.replace(r"[^\w .:-]", "?", regex=True)

    _start_afresh(folder)
    context = gx.get_context(mode="file", project_root_dir=folder)
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    context.variables.data_docs_sites = {"local_site": SITE}
    asset = context.data_sources.add_pandas("tasa").add_dataframe_asset("deliveries")
    expectations = [
        gx.expectations.ExpectColumnValuesToBeBetween(column=c.column, max_value=c.limit, description=c.description)
        for c in checks
    ]
    suite = context.suites.add(gx.ExpectationSuite("deliveries", expectations=expectations))
    definition = gx.ValidationDefinition(
        name="deliveries", data=asset.add_batch_definition_whole_dataframe("all"), suite=suite
    )
    checkpoint = gx.Checkpoint(
        name="ingest",
        validation_definitions=[context.validation_definitions.add(definition)],
        actions=[gx.checkpoint.UpdateDataDocsAction(name="data_docs")],
        result_format={"result_format": "COMPLETE", "unexpected_index_column_names": ["file"]},
    )
    run = context.checkpoints.add(checkpoint).run({"dataframe": frame}, run_id=gx.RunIdentifier("ingest"))

    failures = {}
    for result in next(iter(run.run_results.values())).results:
        # An error inside Great Expectations looks like a failed expectation, but has no result.
        if "unexpected_count" not in result.result or result.expectation_config is None:
            raise RuntimeError(f"Great Expectations could not check the deliveries: {result.exception_info}")
        rows = result.result.get("unexpected_index_list") or []
        failures[result.expectation_config.kwargs["column"]] = [int(row["file"].split(".")[0]) - 1 for row in rows]
    return failures


def _start_afresh(folder: Path) -> None:
    """Only the newest results are kept. The rest of the context is rebuilt, so a killed run cannot damage it."""
    root = folder / "gx"
    for name in ("expectations", "validation_definitions", "checkpoints"):
        shutil.rmtree(root / name, ignore_errors=True)
    for name in ("great_expectations.yml", "uncommitted/config_variables.yml"):
        (root / name).unlink(missing_ok=True)
    results = sorted(root.glob("uncommitted/validations/deliveries/ingest/*"), reverse=True)
    for index, result in enumerate(results):
        if index >= _KEPT_RESULTS or not all(path.read_bytes().rstrip().endswith(b"}") for path in result.iterdir()):
            shutil.rmtree(result)
    folder.mkdir(parents=True, exist_ok=True)
