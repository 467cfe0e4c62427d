"""The page templates. Every value is escaped."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from tasa.core.wording import counted, span, to_the_minute

_TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader("tasa.reporting"), PackageLoader("tasa.core")]),
    autoescape=True,
    undefined=StrictUndefined,
)
_TEMPLATES.filters["f"] = format
_TEMPLATES.globals.update(span=span, counted=counted)
_TEMPLATES.filters["when"] = to_the_minute


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
