"""The hashes are part of the stored format, so a column's length and type must not change them."""

import polars as pl
import pytest
from xxhash import xxh3_64_intdigest

from tasa.store.hashes import hash_texts

TEXTS = ["a", "", None, "購入", "a longer text than fits in twelve bytes", "a"]


@pytest.mark.parametrize("copies", [1, 1_000])
@pytest.mark.parametrize("as_arrow", [False, True])
def test_each_text_gets_its_xxh3_and_a_null_gets_zero(copies, as_arrow):
    column = pl.Series(TEXTS * copies)
    expected = [0 if text is None else xxh3_64_intdigest(text.encode()) for text in TEXTS] * copies
    assert hash_texts(column.to_arrow() if as_arrow else column).tolist() == expected
