"""`tasa.Pipeline`: the steps as methods. Each imports its step when it runs, so that start-up stays quick."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tasa.config import FileFormat, Settings, changed, load_settings, validated
from tasa.core import clock
from tasa.core.errors import TasaError, raise_if_any
from tasa.core.options import MODELS
from tasa.reporting import terminal
from tasa.reporting.summaries import EmbedSummary, EvaluationSummary, ForgetSummary, IngestSummary, TrainSummary
from tasa.store.home import Home

if TYPE_CHECKING:
    import polars as pl

    from tasa.evaluation.comparison.results import Comparison

Place = str | Path
Time = str | date
T = TypeVar("T")


class Pipeline:
    """The steps of the command line, on one home. Each returns a summary of what it did.

    A step finishes what it can, and then raises `TasaError` for what it could not, such as a refused file. With
    `check=False` that is left to the summary. With `verbose`, each summary is printed as its step ends.

    >>> import tasa
    >>> pipeline = tasa.Pipeline(home)
    >>> pipeline.ingest(events, source="shop").users
    120
    >>> pipeline.train().promoted
    True
    >>> tasa.Client(home).get("person-00001")["status"][0]
    'ok'
    """

    MODELS = tuple(MODELS)
    DEFAULTS = Settings()

    def __init__(
        self, home: Place | Settings | None = None, *, config: Place | None = None, verbose: bool = False
    ) -> None:
        self.settings = home if isinstance(home, Settings) else load_settings(_path(config), _path(home))
        self.verbose = verbose
        self.results: dict[str, Any] = {"seconds": {}}
        """The last summary of each step, and how long it took."""

    def ingest(
        self,
        events: Any = None,
        source: str | None = None,
        *,
        replace: bool = False,
        accept: bool = False,
        check: bool = True,
        **options: Any,
    ) -> IngestSummary:
        """Store the new events of a pandas or Polars frame, or of paths; with neither, of the configured sources.

        `options` are settings of the source, such as `user_column` or `attributes`, and are remembered for it.
        With `replace`, the events take the place of all that the source held. With `accept`, deliveries that are
        unlike their source are stored too.
        """
        from tasa.ingest.frames import to_polars
        from tasa.pipeline.ingest import ingest

        events = [events] if isinstance(events, str | Path) else [] if events is None else events
        is_paths = isinstance(events, list | tuple) and all(isinstance(path, str | Path) for path in events)
        given = list(map(str, events)) if is_paths else to_polars(events)
        summary = self._step(
            "ingest", lambda: ingest(self._home(), given, source, options, replace=replace, accept=accept)
        )
        raise_if_any(summary.problems * check)
        return summary

    def train(
        self,
        as_of: Time | None = None,
        *,
        model: str | None = None,
        fresh: bool = False,
        new_space: bool = False,
        promote: bool = True,
    ) -> TrainSummary:
        """Train a model. If it passes the gate, it becomes the champion and everyone is embedded again.

        With `promote=False` it is only judged and registered, to be published by `promote` or never.
        """
        home, until = self._home(model={"name": model}), _instant(as_of)
        from tasa.pipeline import train, upkeep

        upkeep.tidy(home)
        return self._step("train", lambda: train.train(home, until, fresh=fresh, new_space=new_space, promote=promote))

    def embed(self, as_of: Time | None = None, *, full: bool = False, check: bool = True) -> EmbedSummary:
        """Embed the new and changed users with the champion. Then raise if a source is silent."""
        from tasa.pipeline import embed, upkeep

        home = self._home()
        summary = self._step("embed", lambda: embed.embed(home, _instant(as_of), full=full))
        upkeep.tidy(home)
        if check:
            self.check_sources()
        return summary

    def evaluate(
        self, labels: Place | None = None, features: Place | None = None, *, check: bool = True, **options: Any
    ) -> EvaluationSummary:
        """Score the vectors on each task. `options` are further settings of `evaluation`, such as `tasks`."""
        from tasa.pipeline.evaluate import evaluate

        home = self._home(evaluation={**options, "labels": labels, "features": features})
        summary = self._step("evaluate", lambda: evaluate(home))
        raise_if_any(summary.refused * check)
        return summary

    def predict(self, task: str, out: Place | None = None, **options: Any) -> pl.DataFrame:
        """Each current user's `prediction` for a task of tasa.yaml, and three `reasons`. `out` is a file for them.

        The back-test is in `results["predict"]`. `options` are further settings of `evaluation`, such as `tasks`.
        """
        from tasa.pipeline.predict import predict
        from tasa.serving.output import check_output, write_frames

        if out:
            check_output(Path(out))
        started, (summary, scored) = time.monotonic(), predict(self._home(evaluation=options), task)
        if out:
            write_frames([scored], Path(out))
        self._step("predict", lambda: summary, started)
        return scored

    def run(
        self,
        events: Any = None,
        as_of: Time | None = None,
        *,
        model: str | None = None,
        labels: Place | None = None,
        features: Place | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Ingest, train, embed, and evaluate if there are tasks. Returns each step's summary by its name."""
        settings = changed(self.settings, model={"name": model}, evaluation={"labels": labels, "features": features})
        _instant(as_of)
        self.results = {"seconds": {}}
        with self._ingesting(events, options):
            if not self.train(as_of, model=model).promoted:
                self.embed(as_of, check=False)
            if settings.evaluation.has_tasks:
                self.evaluate(labels, features)
            self.check_sources()
        return self.results

    def compare(
        self,
        labels: Place | None = None,
        features: Place | None = None,
        *,
        models: Sequence[str] | None = None,
        attrnn: bool | None = None,
        events: Any = None,
        ingest: bool = False,
        **options: Any,
    ) -> Comparison:
        """Fit every model and baseline, and set them side by side. With `events` or `ingest`, ingest first."""
        home = self._home(
            comparison={"models": models, "attrnn": attrnn}, evaluation={"labels": labels, "features": features}
        )
        with self._ingesting(events, options) if ingest or events is not None else nullcontext():
            from tasa.pipeline.compare import compare

            comparison = self._step("compare", lambda: compare(home))
            raise_if_any(comparison.refused)
        return comparison

    def promote(self, version: int) -> EmbedSummary:
        """Publish a registered version over the current events, whatever the gate said of it."""
        from tasa.pipeline.embed import promote

        return self._step("promote", lambda: promote(self._home(), version))

    def retire(self, space: str) -> None:
        """Stop serving an earlier space. Consumers who pinned it then get `SpaceChanged`."""
        from tasa.pipeline.embed import retire

        retire(self._home(), space)

    def rollback(self) -> EmbedSummary:
        """Publish the previous champion again, over the current events."""
        from tasa.pipeline.embed import rollback

        return self._step("rollback", lambda: rollback(self._home()))

    def forget(self, users: Iterable[Any] | str | int = (), file: Place | None = None) -> ForgetSummary:
        """Erase these users, and those listed in `file`, from the events, the embeddings and their history."""
        from tasa.pipeline.upkeep import forget

        return self._step("forget", lambda: forget(self._home(), users, _path(file)))

    def expire(self) -> int:
        """Drop the events that are past `events.retention_days`, even if that is most of them. Returns how many."""
        from tasa.pipeline.cut_off import expire

        return expire(self._home(), confirmed=True)

    def status(self) -> dict[str, Any]:
        """The sources, the champion, and the drift of the last runs."""
        from tasa.pipeline.status import status

        return status(self._home())

    def check_sources(self) -> None:
        """Raise if a source has brought nothing new for longer than its `max_silence_hours`."""
        from tasa.pipeline.status import check_sources_alive

        check_sources_alive(self._home())

    def export(self, what: str, out: Place, **options: Any) -> int:
        """Write the `embeddings`, `events`, `activities` or `dimensions` to a Parquet or CSV file. Returns the rows."""
        from tasa.pipeline.export import EXPORTS

        if what not in EXPORTS:
            raise TasaError(f"There is no export {what!r}; choose from {', '.join(EXPORTS)}.")
        return EXPORTS[what](self._home(), Path(out), **options)

    def join(self, file: Place, out: Place, *, wide: bool = False, space: str | None = None, **options: Any) -> int:
        """Write the file's rows to `out`, each with its user's vector as of its time. Returns the number of rows."""
        from tasa.pipeline.export import join_file

        form = validated(FileFormat, options, "Bad option")
        return join_file(self._home(), Path(file), Path(out), form, wide=wide, space=space)

    def overview(self, base: str = "", user: str = "") -> str:
        """The Embeddings page as HTML, to be served under `base`. With `user`, it shows their trail and lookalikes."""
        from tasa.pipeline.overview import overview

        return overview(self._home(), base, user)

    @staticmethod
    def message_page(message: str) -> str:
        """A page in the style of `overview` that says only this."""
        from tasa.reporting.pages import render

        return render("message.html", message=message)

    @property
    def reports_folder(self) -> Path:
        return self._home().reports

    @property
    def data_docs_folder(self) -> Path:
        return self._home().data_docs.parent

    def _home(self, **changes: Any) -> Home:
        return Home(changed(self.settings, **changes) if changes else self.settings)

    def _step(self, name: str, work: Callable[[], T], started: float | None = None) -> T:
        started = started or time.monotonic()
        self.results[name] = summary = work()
        self.results["seconds"][name] = round(time.monotonic() - started, 3)
        if self.verbose:
            terminal.show(summary)
        return summary

    @contextmanager
    def _ingesting(self, events: Any, options: dict[str, Any]) -> Iterator[None]:
        """The block works on the files that went in. Any that were refused then fail it."""
        problems: list[str] = []
        if events is not None or self.settings.sources or options:
            summary = self.ingest(events, check=False, **options)
            problems = summary.problems
            raise_if_any(problems * (not summary.files))
        try:
            yield
        except TasaError as error:
            if problems:
                raise TasaError("\n".join([str(error), *problems])) from None
            raise
        raise_if_any(problems)


def _path(place: Place | None) -> Path | None:
    return Path(place) if place else None


def _instant(as_of: Time | None) -> int | None:
    if as_of is None:
        return None
    from tasa.ingest.times import parse_instant

    return clock.refuse_future(parse_instant(as_of, "as_of"))
