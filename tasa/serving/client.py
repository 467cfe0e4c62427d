"""`tasa.Client`: the one implementation behind the reading commands and the HTTP service."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tasa.config import FileFormat, Settings, load_settings
from tasa.core.errors import Conflict, NotFound, TasaError
from tasa.embedding.frames import join_vectors
from tasa.ingest.frames import Frame, like
from tasa.ingest.ids import user_ids, valid_text
from tasa.serving.published import PublishedRun
from tasa.store.delta import retry_on_conflict
from tasa.store.events import as_exported
from tasa.store.hashes import buckets_of
from tasa.store.home import Home

if TYPE_CHECKING:
    from tasa.serving.segments import Segments

Users = Iterable[Any] | str | int
Time = str | date


class Client:
    """Reads the published vectors, and follows each new run as it is published.

    Frames may be Polars or pandas, and the answer is of the kind that was given. With `space`, every answer is in
    that space, until it is retired and `SpaceChanged` is raised. With `preload`, the vectors and a lookalike index
    are kept in memory, for programs that make many small calls.

    >>> import tasa
    >>> tasa.Client(home).get(["person-00001", "a stranger"])["status"].to_list()
    ['ok', 'unknown_user']
    """

    def __init__(
        self, home: str | Path | Settings | None = None, *, space: str | None = None, preload: bool = False
    ) -> None:
        self.settings = home if isinstance(home, Settings) else load_settings(home=Path(home) if home else None)
        self._pinned = space
        self._preload = preload
        self._run: PublishedRun | None = None
        self._switching, self._loading = threading.Lock(), threading.Lock()
        self._loader: threading.Thread | None = None

    @property
    def space(self) -> str:
        """The space that the vectors are in now. Store it with a model that is fitted on them."""
        return self.published_run().published.space

    @retry_on_conflict
    def get(self, users: Users, as_of: Time | None = None, *, wide: bool = False) -> Frame:
        """One row for each id, in the order asked. With `as_of`, the vectors as they stood then."""
        run, ids = self.published_run(), pl.Series(user_ids(users), dtype=pl.String)
        if as_of is None:
            answer = run.current(ids.to_list()).frame(ids, run.published.model_version, wide=wide)
        else:
            answer = _past(run, ids, np.full(len(ids), run.past_instant(as_of)), wide)
        return like(users, answer)

    @retry_on_conflict
    def join(
        self,
        frame: Frame,
        user_column: str = "user_id",
        time_column: str = "timestamp",
        *,
        wide: bool = False,
        form: FileFormat | None = None,
    ) -> Frame:
        """The frame, with each row's vector as of that row's time. `form` says how times that are text are spelled."""
        run = self.published_run()
        return join_vectors(frame, user_column, time_column, form or FileFormat(), partial(_past, run, wide=wide))

    def describe(self) -> pl.DataFrame:
        """One row for each dimension: its wide `column`, its `name`, its `part` of the model and leading `terms`."""
        return self.published_run().describe()

    @retry_on_conflict
    def embed(
        self,
        events: Frame | list[dict[str, Any]],
        as_of: Time | None = None,
        *,
        wide: bool = False,
        history: bool = False,
    ) -> Frame:
        """Vectors for events that are passed in, which are not stored: one row for each user, or one in all.

        With `history`, they are added to each user's stored trail. One that is stored already counts once.
        """
        run = self.published_run()
        users, vectors = run.embed(events, as_of, history=history)
        return like(events, vectors.frame(users, run.published.model_version, wide=wide))

    @retry_on_conflict
    def similar(self, users: Users, k: int = 10) -> Frame:
        """The `k` users nearest to one user or to a seed audience, by cosine. The seeds are left out."""
        found, similarities = self.published_run().similar(user_ids(users), k)
        answer = pl.DataFrame([pl.Series("user_id", found, pl.String), pl.Series("similarity", similarities)])
        return like(users, answer)

    def similar_activities(self, activity: str, k: int = 10) -> pl.DataFrame:
        names, vectors, index = self.published_run().activities
        if k < 1:
            raise TasaError("Ask for at least one activity.")
        if (row := names.index_of(valid_text(str(activity)))) is None:
            raise NotFound("This activity is not in the champion's vocabulary.")
        rows, similarities = index.search(vectors[row], k + 1)
        return pl.DataFrame({"activity": names[rows], "similarity": similarities}).filter(rows != row).head(k)

    @retry_on_conflict
    def segments(self, k: int = 8) -> Segments:
        """`.summary` describes each segment, and `.members` says who is in which."""
        from tasa.serving.segments import find_segments

        run = self.published_run()
        found = run.last_segments
        if found is None or found[0] != k:
            found = run.last_segments = k, find_segments(run, k)
        return found[1]

    @retry_on_conflict
    def trail(self, user: str | int, limit: int | None = None) -> pl.DataFrame:
        """A user's stored events, or the newest `limit` of them, newest first, in the columns that `embed` takes."""
        if limit is not None and limit < 0:
            raise TasaError("The limit cannot be negative.")
        with self.published_run().events() as db:
            ids = pl.Series(user_ids(user), dtype=pl.String)
            rows = db.table("user_trail", user=ids[0], bucket=int(buckets_of(ids)[0]), size=limit)
        return pl.DataFrame(as_exported(rows))

    def pinned(self, space: str | None) -> Client:
        """A client that answers from what is published now, whatever is published later."""
        return _Fixed(self, self.published_run().in_space(space))

    def published_run(self) -> PublishedRun:
        """What is published now. A new run answers from its files while it is loaded in the background."""
        run = self._run
        if run is None or not run.table.is_current():
            with self._switching:
                if self._run is run:
                    self._run = PublishedRun(Home(self.settings), run)
                    if self._preload:
                        self._loader = threading.Thread(target=self._load, args=[self._run], daemon=True)
                        self._loader.start()
                run = self._run
        assert run is not None
        return run.in_space(self._pinned)

    def wait_until_loaded(self) -> None:
        self.published_run()
        if self._loader:
            self._loader.join()

    def _load(self, run: PublishedRun) -> None:
        with self._loading, suppress(Conflict, FileNotFoundError):  # erased meanwhile: the next run takes over
            if run is self._run:
                run.load()


class _Fixed(Client):
    def __init__(self, client: Client, run: PublishedRun) -> None:
        self.settings, self._run = client.settings, run

    def published_run(self) -> PublishedRun:
        assert self._run is not None
        return self._run


def _past(run: PublishedRun, ids: pl.Series, times: np.ndarray, wide: bool) -> pl.DataFrame:
    vectors = run.at(ids, times)
    answer = vectors.frame(ids, run.published.model_version, wide=wide)
    return answer.with_columns(trained_later=pl.Series(times < run.published.trained_until))
