"""The two questions of an evaluation, answered for each task from its interval, and then for all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tasa.core.wording import counted

MARGIN = 0.01  # the vectors can replace features that are no more than this better
FULL_COVERAGE = 0.95  # a table that fewer of the rows have is pointed out
_NEGLIGIBLE = 0.005
YES, NO, UNCLEAR = "yes", "no", "unclear"


@dataclass(frozen=True)
class Headline:
    question: str
    answer: str
    tone: str  # good, bad or unsure
    grounds: str


def can_replace(low: float, high: float) -> str:
    return YES if low > -MARGIN else NO if high < 0 else UNCLEAR


def adds(low: float, high: float) -> str:
    return YES if low > 0 else NO if high < _NEGLIGIBLE else UNCLEAR


def headline(question: str, answers: Sequence[str], unscored: int = 0) -> Headline:
    """Only a yes on every task is a yes. A task that could not be scored counts as unclear."""
    counts, tasks = Counter(answers), len(answers) + unscored
    parts = [f"{answer} on {counts[answer]}" for answer in (YES, NO, UNCLEAR) if counts[answer]]
    grounds = f"Of {counted(tasks, 'task')}: {', '.join(parts + [f'{unscored} not scored'] * bool(unscored))}."
    if counts[YES] == tasks:
        return Headline(question, "Yes.", "good", grounds)
    if counts[YES] and (counts[NO] or 2 * counts[YES] >= tasks):
        return Headline(question, "Mixed.", "bad" if counts[NO] > counts[YES] else "unsure", grounds)
    if 2 * counts[NO] >= tasks:
        return Headline(question, "No.", "bad", grounds)
    return Headline(question, "Not enough evidence.", "unsure", grounds)
