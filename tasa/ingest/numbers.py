"""Numbers with a decimal point or a decimal comma, thousands separators and currency signs."""

from __future__ import annotations

from dataclasses import dataclass, field

import polars as pl

from tasa.core.errors import BadFile
from tasa.ingest.ids import as_text

_NOT_AVAILABLE = ["na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?"]
_NOT_AVAILABLE += ["#div/0!", "#value!", "#ref!", "#num!", "inf", "-inf"]
_EITHER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1,234 is a thousand and more, or one and a bit
_SHAPES = {
    ".": r"^[+-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?$",
    ",": r"^[+-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]*)?(?:[eE][+-]?[0-9]+)?$",
}


def is_blank(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.to_lowercase().is_in(_NOT_AVAILABLE).fill_null(True)
    return ~column.is_finite().fill_null(False) if column.dtype.is_float() else column.is_null()


@dataclass
class NumberReader:
    """Reads the numbers of one file, and notes what they show about its decimal mark.

    Until the mark is known, a value that could be read either way is read with a point. Once the whole file has been
    through, `settled` says whether that was right.
    """

    decimal: str | None = None
    shown: dict[str, tuple[str, str]] = field(default_factory=dict)  # mark → column and value that need it
    open_question: dict[str, tuple[str, str]] = field(default_factory=dict)  # the same, of values that fit both

    @property
    def in_doubt(self) -> bool:
        return bool(self.open_question and not self.shown and not self.decimal)

    def parse(self, column: pl.Series) -> pl.Series:
        """Null where there is no finite number."""
        if column.dtype == pl.Float64 or column.dtype.is_integer() or column.dtype == pl.Boolean:
            numbers = column.cast(pl.Float64)
        else:
            numbers = self._parse_text(as_text(column))
        return numbers.set(~numbers.is_finite().fill_null(True), None)

    def _parse_text(self, text: pl.Series) -> pl.Series:
        written = text.unique().drop_nulls().sort()
        bare = (
            written.str.normalize("NFKC")
            .str.replace_all(r"[\s'’\p{Sc}]|^[A-Z]{3}\b|\b[A-Z]{3}$|%$", "")
            .str.replace("−", "-")
            .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-$1$2")
        )
        readings = {}
        for mark, shape in _SHAPES.items():
            digits = bare.str.replace_all("," if mark == "." else ".", "", literal=True).str.replace(",", ".")
            readings[mark] = digits.cast(pl.Float64, strict=False).set(~bare.str.contains(shape), None)
        point, comma = readings["."], readings[","]
        either = bare.str.contains(_EITHER)
        for mark, mine, other in ((".", point, comma), (",", comma, point)):
            for notes, which in (
                (self.shown, mine.is_not_null() & other.is_null()),
                (self.open_question, either & bare.str.contains(mark, literal=True)),
            ):
                if which.any():
                    notes.setdefault(mark, (text.name, written.filter(which)[0]))
        chosen = readings[self.decimal] if self.decimal else point.fill_null(comma)
        return text.replace_strict(written, chosen, default=None, return_dtype=pl.Float64)

    def settled(self, origin: object, setting: str) -> str:
        """The file's decimal mark. If it is a comma and `decimal` was not set, the file must be read again with it."""
        if self.decimal:
            return self.decimal
        if len(self.shown) == 1:
            return next(iter(self.shown)) if self.open_question else "."
        doubtful = self.open_question.get(",") or (self.open_question.get(".") if self.shown else None)
        if doubtful:
            raise BadFile(
                origin,
                f"in the column {doubtful[0]!r}, {doubtful[1]!r} may have a decimal mark or a thousands separator. "
                f"Say which is the decimal mark, '.' or ',', with {setting}.",
            )
        return "."
