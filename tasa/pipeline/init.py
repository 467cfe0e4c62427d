"""A first tasa.yaml for some files."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tasa.config import DEFAULT_SOURCE, Source, validated
from tasa.core.errors import TasaError
from tasa.core.files import replacing
from tasa.ingest.delivery import Input, Stager
from tasa.ingest.delta_source import DeltaInput
from tasa.ingest.discovery import find_files, find_table
from tasa.ingest.files import File
from tasa.ingest.mapping import in_settings
from tasa.ingest.proposal import Proposed, propose_mapping
from tasa.ingest.sources import SourceReader
from tasa.store.events import as_exported
from tasa.store.sources import SourceMemory

_TEMPLATE = """\
# Settings for tasa. The environment (TASA_MODEL__NAME=...) and flags override them.
sources:
  {name}:
    paths: {paths}  # files, folders or globs, relative to this file
{mapping}
{optional}

# model:
#   name: tasa-plus
#   dimensions: 100

# training:
#   window_days: 365  # learn from this much recent history

# evaluation:
#   labels: labels.csv      # user_id, label, and optionally task and timestamp
#   features: features.csv  # what the team's model has without embeddings
#   tasks:
#     returns: {{days: 28}}   # did the user do anything in the last 28 days of the log?
"""
_OPTIONAL = {
    "category_column": "[]  # up to four columns that group activities",
    "value_column": "amount  # a number, such as the money spent",
    "attributes": "[]  # any further categories, numbers or texts",
    "event_id_column": "event_id  # unique to each event",
    "timezone": "UTC  # of the times that name no zone",
    "date_order": "dmy  # or mdy, for dates such as 01/02/2024",
    "max_silence_hours": "48  # fail the daily run if nothing new arrives for this long",
}
_SAMPLED_FILES = 20


@dataclass(frozen=True)
class Proposal:
    path: str
    mapping: dict[str, Any]
    runners_up: dict[str, list[str]]
    rows: pl.DataFrame
    problems: list[str]


def init(files: Sequence[str], flags: Mapping[str, Any], path: Path, home: Path, *, force: bool) -> Proposal:
    """Write the settings, and try them on the start of the first few files. Nothing is stored."""
    if path.exists() and not force:
        raise TasaError(f"{path} already exists. Edit it, or use --force to overwrite it.")
    found = find_files(files, home, patterns_may_be_empty=False)
    table = find_table(files, found)
    if not (found or table):
        raise TasaError(f"No event files were found in {', '.join(files)}.")
    inputs: list[Input] = [DeltaInput(table)] if table else list(map(File, found[:: 1 + len(found) // _SAMPLED_FILES]))
    proposed = propose_mapping(inputs, validated(Source, flags, "Bad option"))
    mapping, setting = proposed.mapping, in_settings(DEFAULT_SOURCE)
    source = validated(Source, mapping, "The proposal")
    reader = SourceReader(DEFAULT_SOURCE, source, SourceMemory(0), setting, [] if proposed.needs_names else inputs)
    reader.stage(Stager(preview=True))
    staged = [part for delivery in reader.accepted for part in delivery.staged]
    rows = pl.DataFrame(as_exported(staged[0][:5]).drop_columns("source")) if staged else pl.DataFrame()
    problems = proposed.doubts + [warning for delivery in reader.accepted[:1] for warning in delivery.findings.warnings]
    problems += [f"{delivery.origin}: {delivery.refusal}" for delivery in reader.read.values() if delivery.refusal]
    problems += [
        f"{delivery.origin}: in {delivery.rejected[reason]:,} of the first {delivery.rows:,} rows: {reason}, {advice}."
        for delivery in reader.read.values()
        for reason, advice in delivery.findings.advice.items()
    ]

    beside = path.absolute().parent == Path.cwd()
    text = _TEMPLATE.format(
        name=DEFAULT_SOURCE,
        paths=_yaml([name if beside else str(Path(name).absolute()) for name in files]),
        mapping="\n".join(f"    {key}: {_yaml(value)}{_comment(key, proposed)}" for key, value in mapping.items()),
        optional="\n".join(f"    # {key}: {example}" for key, example in _OPTIONAL.items() if key not in mapping),
    )
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")
    rows = rows.select(column for column in rows if column.count())
    return Proposal(str(path), mapping, proposed.runners_up, rows, problems)


def _comment(key: str, proposed: Proposed) -> str:
    if key == "columns" and proposed.needs_names:
        return "  # name them: one must be user_id, and one activity"
    others = proposed.runners_up.get(key)
    return f"  # or {', '.join(map(_yaml, others))}" if others else ""


def _yaml(value: Any) -> str:
    return json.dumps(value[0] if isinstance(value, list) and len(value) == 1 else value, ensure_ascii=False)
