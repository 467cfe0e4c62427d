"""Finding and reading the settings. Flags override the environment, which overrides the file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from tasa.config import Settings, Source, merged, validated
from tasa.errors import TasaError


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
        raise TasaError(f"Cannot read {path or 'the settings'}: {' '.join(str(error).split())}") from None
    if not isinstance(written, dict | None):
        raise TasaError(f"{path} must hold settings such as `sources:`")
    written = {key: value for key, value in (written or {}).items() if value is not None}
    values = merged(*map(_spell_out_model, (written, environment)))
    if home or "home" in environment or "home" not in written:
        values["home"] = str(find_home(home))
    values["file"] = path and str(path)
    return validated(Settings, values, str(path or "The settings"), path.parent if path else Path())


def sources_in_use(settings: Settings) -> dict[str, Source]:
    """Each source that is configured or stored, as ingest reads it: its settings over its remembered flags."""
    from tasa.store.events import Events
    from tasa.store.home import Home
    from tasa.store.sources import SourceMemory

    home = Home(settings.home)
    state, sources = Events(home).state, {}
    for name in sorted({*settings.sources, *state.sources}):
        configured = settings.sources[name].model_dump(exclude_unset=True) if name in settings.sources else {}
        sources[name] = validated(Source, SourceMemory.load(home, name, state).settings | configured, name)
    return sources


def user_columns(settings: Settings) -> list[str]:
    return [source.user_column for source in sources_in_use(settings).values()]


def _spell_out_model(values: dict[str, Any]) -> dict[str, Any]:
    return {**values, "model": {"name": values["model"]}} if isinstance(values.get("model"), str) else values
