"""The settings of tasa.yaml as pydantic models, and finding them. Flags override the environment, and that the file."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar
from zoneinfo import available_timezones

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from tasa.core.errors import TasaError
from tasa.core.files import is_remote
from tasa.core.options import MODELS, Options

DEFAULT_SOURCE = "default"
MAX_CATEGORY_COLUMNS = 4


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    if is_remote(path):
        raise ValueError("only `tables` and the sources' `paths` may be on S3")
    return str(Path((info.context or {}).get("folder", ""), Path(path).expanduser()).absolute())


def _beside_the_file_or_remote(path: str, info: ValidationInfo) -> str:
    return path if is_remote(path) else _beside_the_file(path, info)


def _database_beside_the_file(url: str, info: ValidationInfo) -> str:
    found = re.fullmatch(r"((?:sqlite|duckdb):///)([^/$].*)", url)
    return found[1] + _beside_the_file(found[2], info) if found else url


def _with_kinds(attributes: Any) -> Any:
    """A list of names, or names joined by commas, leaves each kind to be inferred."""
    if isinstance(attributes, str) and attributes != "all":
        attributes = [name.strip() for name in attributes.split(",") if name.strip()]
    return dict.fromkeys(attributes or ()) if isinstance(attributes, list | tuple | None) else attributes


def _known_model(name: str) -> str:
    if name not in MODELS:
        raise ValueError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    return name


_one_or_more = BeforeValidator(lambda value: [] if value is None else [value] if isinstance(value, str) else value)
_unwrapped = BeforeValidator(lambda value: value[0] if isinstance(value, list) and len(value) == 1 else value)
Names = Annotated[list[str], _one_or_more]
Location = Annotated[
    str, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path), AfterValidator(_beside_the_file)
]
ModelName = Annotated[str, AfterValidator(_known_model)]
Dimensions = Annotated[int, Field(ge=2, le=1024)]
AttributeKind = Literal["category", "number", "text"]
Cron = Annotated[str, Field(pattern=r"^(@\w+|([\w*?/,#-]+ +){4}[\w*?/,#-]+)$")]
DateOrder = Literal["dmy", "mdy", "ymd"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class FileFormat(Section):
    """How a file is spelled. Whatever is left unset is worked out from the file, or refused if it is ambiguous."""

    user_column: str = "user_id"
    time_column: str = "timestamp"
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    time_format: str | None = None
    decimal: Literal[".", ","] | None = None
    delimiter: Annotated[str, Field(pattern=r'^[^"\r\n]+$')] | None = None  # `spaces` for aligned columns
    quoted: bool = True
    encoding: str | None = None
    columns: Names = []  # for files that have no header
    sheet: str | None = None
    missing_values: Names = ["\\N"]

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise ValueError(f"{zone!r} is not a time zone such as Europe/Berlin")
        return zone

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(str(error)) from None


class Expectation(Section):
    """One of Great Expectations' own, by its name, with its arguments."""

    model_config = ConfigDict(extra="allow")
    type: Annotated[str, Field(pattern=r"^(expect_\w+|Expect\w+)$")]


class Source(FileFormat):
    """A named feed. An optional column that is left unset is used if a file has it under its standard name."""

    paths: Annotated[list[Annotated[str, AfterValidator(_beside_the_file_or_remote)]], _one_or_more] = []
    url: Annotated[str, AfterValidator(_database_beside_the_file)] | None = Field(default=None, repr=False)
    table: str | None = None
    query: str | None = None
    cursor_column: str | None = None
    look_back_hours: NonNegativeFloat | None = None
    time_column: Annotated[str | Annotated[list[str], Field(min_length=2, max_length=2)], _unwrapped] = "timestamp"  # type: ignore[assignment]
    activity_column: Names = ["activity"]
    activity_prefix: str | None = None
    category_column: Annotated[Names, Field(max_length=MAX_CATEGORY_COLUMNS)] = ["category"]
    value_column: str | None = "value"
    event_id_column: str | None = "event_id"
    order_column: str | None = None
    attributes: Annotated[Literal["all"] | dict[str, AttributeKind | None], BeforeValidator(_with_kinds)] = {}
    activity_name_column: str | None = None
    ignore_columns: Names = []
    strip_personal_data: bool = True
    max_silence_hours: PositiveFloat | None = None
    expectations: list[Expectation] = []

    @model_validator(mode="after")
    def _has_an_activity(self) -> Source:
        if not self.activity_column and not self.activity_prefix:
            raise ValueError("give activity_column, activity_prefix or both")
        return self

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Source:
        if self.url and (self.paths or bool(self.table) == bool(self.query)):
            raise ValueError("with `url`, give either `table` or `query`, and no `paths`")
        return self

    @property
    def time_columns(self) -> list[str]:
        """One, or a date and a time of day."""
        return [self.time_column] if isinstance(self.time_column, str) else self.time_column


class EventSettings(Section):
    max_unreadable_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    retention_days: PositiveFloat | None = None


class VocabularySettings(Section):
    size: PositiveInt = 200_000
    min_users: PositiveInt = 3
    min_events: PositiveInt = 1


class ModelSettings(Section):
    """Whatever is left unset takes the model's own default; the name and the size stay the champion's."""

    name: ModelName | None = None
    dimensions: Dimensions | None = None
    max_events: Annotated[int, Field(ge=3)] | None = None
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    negatives: PositiveInt | None = None
    loss: Literal["sampled", "exact", "equation-13"] | None = None
    patience: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    max_minutes: PositiveFloat | None = None
    seed: NonNegativeInt | None = None

    def options(self, defaults: Mapping[str, Any]) -> Options:
        chosen = self.model_dump(include={field.name for field in fields(Options)}, exclude_none=True)
        return Options(**{**defaults, **chosen})


class TrainingSettings(Section):
    window_days: PositiveFloat | None = None
    tolerance: NonNegativeFloat = 0.02
    stability_tolerance: NonNegativeFloat = 0.02
    align: bool = True


class Task(Section):
    """What the user does of these activities within `days` after the cut-off. With none named, anything counts."""

    activity: Names = []  # `*` stands for any text
    category: Names = []
    source: Names = []
    days: PositiveFloat
    cutoff: str | None = None
    measure: Literal["any", "count", "value"] = "any"


class Positives(FileFormat):
    """A task whose file lists only the users who did it. Every other user with events is a negative."""

    path: Location
    min_events: PositiveInt = 1  # users with fewer are left out of the task


class EvaluationSettings(FileFormat):
    labels: Location | None = None
    features: Location | None = None
    label_column: str = "label"
    task_column: str = "task"
    features_time_column: str | None = None  # by default `time_column`, if the features have it
    kinds: dict[str, Literal["classes", "number"]] = {}  # by task, where its labels can be read as either
    tasks: dict[str, Task] = {}
    positives: dict[str, Positives] = {}

    @property
    def has_tasks(self) -> bool:
        return bool(self.labels or self.tasks or self.positives)


class ComparisonSettings(Section):
    models: Annotated[list[ModelName], _one_or_more, Field(min_length=1)] = list(MODELS)
    attrnn: bool = True
    label_counts: Annotated[list[Annotated[int, Field(ge=10)]], Field(min_length=1)] = [300, 1_000, 10_000, 100_000]
    sizes: Annotated[list[Dimensions], Field(min_length=1)] = [2, 4, 8, 16, 32, 64, 128]


class ServiceSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8000
    api_key: str | None = Field(default=None, min_length=16, repr=False)
    max_request_bytes: PositiveInt = 16 << 20
    max_rows: PositiveInt = 100_000


class MlflowSettings(Section):
    tracking_uri: str | None = None
    ui_url: str | None = None  # where a browser finds it, if not at the tracking address
    name: Annotated[str, Field(pattern=r"^[\w.-]+$")] = "tasa"  # of the experiment and of the registered model

    @property
    def versions_url(self) -> str | None:
        """The model's page. Without the query, MLflow opens its GenAI view, which looks empty."""
        tracking = self.tracking_uri or ""
        address = self.ui_url or (tracking if tracking.startswith("http") and "@" not in tracking else None)
        return address and f"{address.rstrip('/')}/#/models/{self.name}?workflowType=machine_learning"


class RaySettings(Section):
    address: Annotated[str, Field(pattern=r"^(auto|.+:\d+)$")] | None = None  # of a running cluster
    workers: PositiveInt = 2  # for training
    gpu: bool = False


class Schedules(Section):
    """Cron expressions in UTC. With None, the DAG runs only when it is triggered."""

    daily: Cron | None = "0 4 * * *"
    weekly: Cron | None = "0 1 * * 0"


class ResourceSettings(Section):
    memory: Annotated[ByteSize, Field(ge=1 << 30)] | None = None
    threads: PositiveInt | None = None
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] | None = None


class Settings(Section):
    file: str | None = None  # where these settings were read from
    home: Location = ".tasa"
    tables: Annotated[str, Field(pattern=r"^s3://[^/]")] | None = None  # where the Delta tables are, if not in the home
    sources: dict[Annotated[str, Field(pattern=r"^\w[\w .-]*$")], Source] = {}
    events: EventSettings = EventSettings()
    vocabulary: VocabularySettings = VocabularySettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    comparison: ComparisonSettings = ComparisonSettings()
    schedules: Schedules = Schedules()
    resources: ResourceSettings = ResourceSettings()
    service: ServiceSettings = ServiceSettings()
    mlflow: MlflowSettings = MlflowSettings()
    ray: RaySettings = RaySettings()


S = TypeVar("S", bound=Section)


def validated(kind: type[S], values: Mapping[str, Any], origin: str, folder: Path = Path()) -> S:
    try:
        return kind.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: "
            + ("unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise TasaError(f"{origin}: {'; '.join(problems)}".replace("Value error, ", "")) from None


def changed(section: S, **changes: Any) -> S:
    """A checked copy with these changes; those that are None, at any depth, are left out."""
    return validated(type(section), merged(section.model_dump(exclude_unset=True), _given(changes)), "Bad option")


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: _given(v) if isinstance(v, Mapping) else v for k, v in values.items() if v is not None}


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in overrides.items():
        both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both else value
    return result


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TASA_", env_nested_delimiter="__", enable_decoding=False)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to convert, so that the activity `007` or `no` stays what was typed."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.MarkedYAMLError(problem=f"{repeated[0]} is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def find_home(home: Path | None = None) -> Path:
    return Path(home or os.environ.get("TASA_HOME") or ".tasa").expanduser().absolute()


def find_config(config: Path | None = None, home: Path | None = None) -> Path | None:
    """The file named by `--config` or TASA_CONFIG, else the tasa.yaml in the home, else ./tasa.yaml."""
    if named := config or os.environ.get("TASA_CONFIG"):
        return Path(named).absolute()
    places = (find_home(home) / "tasa.yaml", Path("tasa.yaml"))
    return next((place.absolute() for place in places if place.is_file()), None)


def load_settings(config: Path | None = None, home: Path | None = None) -> Settings:
    path = find_config(config, home)
    try:
        written = yaml.load(path.read_bytes(), _TextLoader) if path else None
        environment = EnvSettingsSource(_Environment, env_ignore_empty=True)()
    except (OSError, yaml.YAMLError, SettingsError) as error:
        # YAML's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        cause = f"{getattr(error, 'problem', '')}, at line {mark.line + 1}" if mark else " ".join(str(error).split())
        raise TasaError(f"Cannot read {path or 'the settings'}: {cause}") from None
    if not isinstance(written, dict | None):
        raise TasaError(f"{path} must hold settings such as `sources:`")
    written = {key: value for key, value in (written or {}).items() if value is not None}
    values = merged(*map(_spell_out_model, (written, environment)))
    if home or "home" in environment or "home" not in written:
        values["home"] = str(find_home(home))
    values["file"] = path and str(path)
    return validated(Settings, values, str(path or "The settings"), path.parent if path else Path())


def _spell_out_model(values: dict[str, Any]) -> dict[str, Any]:
    return {**values, "model": {"name": values["model"]}} if isinstance(values.get("model"), str) else values
