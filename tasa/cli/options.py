"""The options that commands share."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from tasa.config import load_settings

Flags = dict[str, Any]
Ids = Annotated[list[str] | None, Argument(metavar="[USER]...")]
UsersFile = Annotated[Path | None, Option(help="A file of user ids.")]
Files = Annotated[list[str] | None, Argument(help="Files, folders or globs. With none, the sources in tasa.yaml.")]
Out = Annotated[Path, Argument(help="The file to write: .parquet or .csv.")]
AsOf = Annotated[str | None, Option(metavar="TIME", help="See only the events before this time.")]
ModelName = Annotated[str | None, Option("--model", help="By default the champion's, or at first tasa-plus.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Wide = Annotated[bool, Option("--wide", help="One column for each dimension.")]
Space = Annotated[str | None, Option(help="Answer in this space, or fail if it is not served.")]
Labels = Annotated[Path | None, Option(help="user_id, label, and optionally task and timestamp.")]
Features = Annotated[Path | None, Option(help="user_id, and the features that the team has.")]
HomeOption = Annotated[Path | None, Option(help="The folder that holds all state: TASA_HOME, else ./.tasa.")]
ConfigOption = Annotated[Path | None, Option(help="The settings file: TASA_CONFIG, else tasa.yaml.")]


def _reading(help_text: str, kind: Any = str) -> Any:
    return Annotated[kind | None, Option(help=help_text, rich_help_panel="Reading the files")]


_FORMAT = {
    "user_column": _reading("The column of user ids."),
    "time_column": _reading("The column of times."),
    "timezone": _reading("The zone of times that name none. UTC by default."),
    "date_order": _reading("dmy, mdy or ymd, for dates such as 01/02/2024."),
    "time_format": _reading("A strftime pattern, or such as epoch_seconds, local_epoch, day_numbers or excel."),
}
_PLACES = {"home": HomeOption, "config": ConfigOption}
_GROUPS = {
    "settings": _PLACES,
    "places": _PLACES,
    "file_flags": _FORMAT,
    "source_flags": {
        **_FORMAT,
        "time_column": _reading("The column of times. Give it twice for a date and a time of day.", list[str]),
        "activity_column": _reading("The column of activities. Repeat it to join several.", list[str]),
        "category_column": _reading("A category-like column. Up to four.", list[str]),
        "value_column": _reading("A numeric column, such as the money spent."),
        "attributes": _reading("Further columns to use, joined by commas, or `all`."),
        "activity_name_column": _reading("A column with a readable name for the activity."),
        "event_id_column": _reading("A column that is unique to each event."),
        "order_column": _reading("An integer column that orders events of the same time."),
        "decimal": _reading("The decimal mark: . or ,"),
    },
}


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter called `settings`, `places`, `source_flags` or `file_flags` becomes its group of options.

    The command gets the loaded settings, or a dictionary of the flags that were given.
    """
    own = inspect.signature(command).parameters
    groups = [name for name in own if name in _GROUPS]

    @wraps(command)
    def run(context: Context, **values: Any) -> None:
        for group in groups:
            given = {name: value for name in _GROUPS[group] if (value := values.pop(name)) is not None}
            given = {**context.obj, **given} if _GROUPS[group] is _PLACES else given
            values[group] = load_settings(**given) if group == "settings" else given
        if "settings" in values and (threads := values["settings"].resources.threads):
            # These libraries read it as they are imported.
            os.environ.update(
                dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
            )
        command(**values)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter("context", keyword, annotation=Context)]
    parameters += [parameter.replace(kind=keyword) for name, parameter in own.items() if name not in groups]
    parameters += [
        inspect.Parameter(name, keyword, default=None, annotation=hint)
        for group in groups
        for name, hint in _GROUPS[group].items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
