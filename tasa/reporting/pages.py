"""The page templates. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tasa.wording import span

_TEMPLATES = Environment(loader=PackageLoader("tasa.reporting"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters["f"] = format
_TEMPLATES.globals["span"] = span
_TEMPLATES.filters["when"] = lambda iso: f"{iso[:10]} {iso[11:16]} UTC"


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
