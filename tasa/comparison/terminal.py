"""A comparison as tables on the terminal."""

from pathlib import Path

from tasa.comparison.results import Comparison
from tasa.comparison.tables import tables
from tasa.reporting import console


def show_comparison(comparison: Comparison) -> None:
    for table in tables(comparison):
        console.table(*table)
    for note in comparison.notes:
        console.line(note)
    console.line(f"The plots and every figure are in {Path(comparison.files[0]).parent}")
