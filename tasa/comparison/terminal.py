"""A comparison as tables on the terminal."""

from pathlib import Path

from tasa.comparison.results import Comparison
from tasa.comparison.tables import tables
from tasa.reporting import terminal


def show_comparison(comparison: Comparison) -> None:
    for table in tables(comparison):
        terminal.table(*table)
    for note in comparison.notes:
        terminal.line(note)
    terminal.line(f"The plots and every figure are in {Path(comparison.files[0]).parent}")
