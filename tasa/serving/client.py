"""`tasa.Client`: the one implementation behind the reading commands and the HTTP service."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tasa import clock
from tasa.config import FileFormat, Settings
from tasa.embedding.passed_in import embed_events
from tasa.errors import NotFound, TasaError
from tasa.events.hashes import buckets_of
from tasa.loading import load_settings
from tasa.reading.passed_ids import user_ids, valid_text
from tasa.reading.small import read_times
from tasa.reading.table import Table
from tasa.serving.edition import Edition
from tasa.serving.frames import Frame, append_columns, is_pandas, to_polars
from tasa.store.retry import outlasting_other_writers

if TYPE_CHECKING:
    from tasa.serving.segments import Segments

Users = Iterable[Any] | str | int
Time = str | date


class Client:
    """Reads the published vectors, and follows each new run as it is published.

    Frames may be Polars or pandas, and the answer is of the kind that was given. With `space`, every call raises
    `SpaceChanged` once the vectors are no longer in that space. With `preload`, the vectors and a lookalike index
    are kept in memory, for programs that make many small calls.
    """

    def __init__(
        self, home: str | Path | Settings | None = None, *, space: str | None = None, preload: bool = False
    ) -> None:
        self.settings = home if isinstance(home, Settings) else load_settings(home=Path(home) if home else None)
        self._pinned = space
        self._preload = preload
        self._edition: Edition | None = None
        self._switching, self._loading = threading.Lock(), threading.Lock()
        self._loader: threading.Thread | None = None

    @property
    def space(self) -> str:
        """The space that the vectors are in now. Store it with a model that is fitted on them."""
        return self.edition().published.space

    @outlasting_other_writers
    def get(self, users: Users, as_of: Time | None = None, *, wide: bool = False) -> Frame:
        """One row for each id, in the order asked. With `as_of`, the vectors as they stood then."""
        edition, ids = self.edition(), pl.Series(user_ids(users), dtype=pl.String)
        if as_of is None:
            answer = edition.current(ids.to_list()).frame(ids, edition.published.model_version, wide=wide)
        else:
            answer = _past(edition, ids, np.full(len(ids), edition.past_instant(as_of)), wide)
        return answer.to_pandas() if is_pandas(users) else answer

    @outlasting_other_writers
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
        edition = self.edition()
        table = Table("The frame", [str(name) for name in frame.columns], iter(()))
        names = [table.require(user_column, "`user_column`"), table.require(time_column, "`time_column`")]
        users, times = to_polars(frame, names)
        instants = read_times(times, table.path, form or FileFormat())
        ids = pl.Series(user_ids(users), dtype=pl.String)
        answer = _past(edition, ids, instants.fill_null(clock.EARLIEST).to_numpy(), wide)
        status = pl.when(instants.is_null()).then(pl.lit("no_time")).otherwise("status")
        return append_columns(frame, answer.with_columns(status=status).drop("user_id"))

    def embed(self, events: Frame | list[dict[str, Any]], as_of: Time | None = None, *, wide: bool = False) -> Frame:
        """Vectors for events that are passed in, which are not stored: one row for each user, or one in all."""
        edition = self.edition()
        until = edition.published.as_of if as_of is None else edition.past_instant(as_of)
        users, vectors = embed_events(
            edition.embedder, to_polars(events), until, cut=as_of is not None, stripped=edition.stripped
        )
        answer = vectors.frame(users, edition.published.model_version, wide=wide)
        return answer.to_pandas() if is_pandas(events) else answer

    @outlasting_other_writers
    def similar(self, users: Users, k: int = 10) -> Frame:
        """The `k` users nearest to one user or to a seed audience, by cosine. The seeds are left out."""
        found, similarities = self.edition().similar(user_ids(users), k)
        answer = pl.DataFrame([pl.Series("user_id", found, pl.String), pl.Series("similarity", similarities)])
        return answer.to_pandas() if is_pandas(users) else answer

    def similar_activities(self, activity: str, k: int = 10) -> pl.DataFrame:
        names, vectors, index = self.edition().activities
        if k < 1:
            raise TasaError("Ask for at least one activity.")
        if (row := names.index_of(valid_text(str(activity)))) is None:
            raise NotFound("This activity is not in the champion's vocabulary.")
        rows, similarities = index.search(vectors[row], k + 1)
        return pl.DataFrame({"activity": names[rows], "similarity": similarities}).filter(rows != row).head(k)

    @outlasting_other_writers
    def segments(self, k: int = 8) -> Segments:
        """`.summary` describes each segment, and `.members` says who is in which."""
        from tasa.serving.segments import find_segments

        edition = self.edition()
        found = edition.last_segments
        if found is None or found[0] != k:
            found = edition.last_segments = k, find_segments(edition, k)
        return found[1]

    @outlasting_other_writers
    def trail(self, user: str | int, limit: int | None = None) -> pl.DataFrame:
        """A user's stored events, or the newest `limit` of them, newest first, in the columns that `embed` takes."""
        if limit is not None and limit < 0:
            raise TasaError("The limit cannot be negative.")
        with self.edition().events() as db:
            ids = pl.Series(user_ids(user), dtype=pl.String)
            return pl.DataFrame(db.table("user_trail", user=ids[0], bucket=int(buckets_of(ids)[0]), size=limit))

    def pinned(self, space: str | None) -> Client:
        """A client that answers from what is published now, whatever is published later."""
        edition = self.edition()
        edition.require_space(space)
        return _Fixed(self, edition)

    def edition(self) -> Edition:
        """What is published now. A new edition answers from its files while it is loaded in the background."""
        edition = self._edition
        if edition is None or not edition.table.is_current():
            with self._switching:
                if self._edition is edition:
                    self._edition = Edition(self.settings, edition)
                    if self._preload:
                        self._loader = threading.Thread(target=self._load, args=[self._edition], daemon=True)
                        self._loader.start()
                edition = self._edition
        assert edition is not None
        edition.require_space(self._pinned)
        return edition

    def wait_until_loaded(self) -> None:
        self.edition()
        if self._loader:
            self._loader.join()

    def _load(self, edition: Edition) -> None:
        with self._loading, suppress(FileNotFoundError):  # erased meanwhile: the next edition takes over
            if edition is self._edition:
                edition.load()


class _Fixed(Client):
    def __init__(self, client: Client, edition: Edition) -> None:
        self.settings, self._edition = client.settings, edition

    def edition(self) -> Edition:
        assert self._edition is not None
        return self._edition


def _past(edition: Edition, ids: pl.Series, times: np.ndarray, wide: bool) -> pl.DataFrame:
    vectors = edition.at(ids, times)
    answer = vectors.frame(ids, edition.published.model_version, wide=wide)
    return answer.with_columns(trained_later=pl.Series(times < edition.published.trained_until))
