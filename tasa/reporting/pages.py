"""The page templates. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tasa.core.wording import counted, span, to_the_minute
from tasa.reporting.summaries import SIDES, gain_of

_TEMPLATES = Environment(
    loader=PackageLoader("tasa.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
)
_TEMPLATES.filters["f"] = format
_TEMPLATES.globals.update(span=span, counted=counted, gain_of=gain_of, SIDES=SIDES)
_TEMPLATES.filters["when"] = to_the_minute


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
