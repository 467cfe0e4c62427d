import json
import random
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasa.ingest.personal_data import strip_column, stripped_kinds

# Pairs of a text and what version 0.2.0 stored for it.
RELEASED = json.loads(Path(__file__).with_name("stripped-by-0.2.0.json").read_text())
PIECES = [
    *"?#&;=/@.:-+ ",
    *("https://", "www.", "/p", "/profile", "?id=7", "&v=a", "?token=abc", "%40", "%2B", "jo", "example.org", "2x.svg"),
    *("Chrome/", "version:", "10.2.1.3", "::1", "call ", "2024-03-13", "415-555-2671", "+14155552671", "020 7946 0958"),
    *("4111111111111111", "4532015112830366", "4111 1111 1111 1111", "card", "7", "<ip>", "é"),
]


@pytest.mark.parametrize(
    ("written", "stripped"),
    [
        ("mail jo.smith+x@example.co.uk now", "mail <email> now"),
        ("/unsubscribe/jo%40example.org", "/unsubscribe/<email>"),
        ("call +44 20 7946 0958", "call <phone>"),
        ("+14155552671", "<phone>"),
        ("(415) 555-2671 hours", "<phone> hours"),
        ("415-555-2671", "<phone>"),
        ("1-800-555-0199.", "<phone>."),
        ("020 7946 0958", "<phone>"),
        ("01 23 45 67 89", "<phone>"),
        ("phone: 4155552671", "phone: <phone>"),
        ("paid 4111 1111 1111 1111", "paid <card>"),
        ("4111111111111111", "<card>"),
        ("4532015112830366", "<card>"),
        ("amex 3782-822463-10005", "amex <card>"),
        ("from 192.0.2.17:8080", "from <ip>:8080"),
        ("from 2001:db8::8a2e:370:7334", "from <ip>"),
        ("https://example.org/p/7?token=abc&u=1", "https://example.org/p/7"),
        ("/search?shoes", "/search"),
        ("example.org/cb#access_token=abc", "example.org/cb"),
        ("ftp://jo:secret@example.org/f", "ftp://example.org/f"),
        ("/p?utm_source=mail&id=7&gclid=x1&fbclid=x&_ga=1.2&sessionId=9&color=red#top", "/p?id=7&color=red"),
        ("/p?PHPSESSID=a&sid=b&user_id=3&uid=4&customerId=5&api_key=k&X-Amz-Signature=f&password=x", "/p"),
        ("/p?first_name=Jo&name=Jo&zip=10115&lat=52.5&dob=1990-01-02&q=jo+smith&code=x&state=y", "/p"),
        ("/p?x=9f86d081884c7d659a2feaa0&y=4155552671&z=4532015112830366&id=eyJhbGci.eyJzdWIi.c2ln", "/p"),
        ("/p?id=jo%40example.org&v=jo%2540example.org&p=%2B14155552671&sku=415+555+2671", "/p"),
        ("/p?id=4111%201111%201111%201111&item=192.0.2.17&page=%2Fcb%3Ftoken%3Dabc", "/p"),
        ("/p?t=Ab3dE-9fG_hIjK1mN-oPqR5&usr=jo&player_id=1&access=abc", "/p"),
        ("/profile.php?id=1234", "/profile.php"),
        ("/login/192.0.2.17", "/login/<ip>"),
        ("server 192.0.2.17", "server <ip>"),
        ("jo@example.org.png", "<email>"),
        ("card:4532015112830366", "card:<card>"),
        ("it is 4532015112830366", "it is <card>"),
    ],
)
def test_personal_data_goes(written, stripped):
    assert strip_column(pl.Series([written, None])).to_list() == [stripped, None]


@pytest.mark.parametrize(
    "code",
    [
        "85123A",
        "214536502",
        "4155552671",
        "4006381333931",
        "4222222222222",
        "0012345678905",
        "1234567812345670",
        "4111111111111112",
        "SKU-415-555-2671",
        "123-456-7890",
        "978-3-16-148410-0",
        "0-306-40615-2",
        "v1.2.3.4",
        "1.2.3.4.5",
        "300.1.2.3",
        "2024-03-13 15:04:05",
        "logo@2x.png",
        "view:12:34",
        "cafe::bed",
        "what is it?",
        "550e8400-e29b-41d4-a716-446655440000",
        "C++ 2020",
        "/product?id=85123A",
        "/product?id=550e8400-e29b-41d4-a716-446655440000",
        "https://example.org/watch?v=dQw4w9WgXcQ",
        "index.php?page=cart",
        "/shop?artikel=A-17&productCode=4006381333931&author=woolf&track_id=5",
        "/wiki?title=Caf%C3%A9+noir",
        "/app#view=cart",
        "Chrome/120.0.0.0",
        "app_version:10.2.1.3",
        "call 2024-03-13",
        "call 13.03.2024 15:04",
        "icon@2x.svg",
        "icon@1.5x.png",
    ],
)
def test_product_codes_stay(code):
    assert strip_column(pl.Series([code])).to_list() == [code]


def test_random_ids_stay():
    draw = random.Random(0).randrange
    ids = pl.Series([f"{form}{draw(10**15, 10**16)}" for form in ("", "/p/", "/p?id=", "item ") for _ in range(1000)])
    assert strip_column(ids).equals(ids)


def test_changed_rows_are_counted_by_kind():
    written = pl.Series(["a@b.org c@d.org", "a@b.org 192.0.2.1", "/p?id=1&sid=2", "/p?id=1", "ftp://a:b@c.org", None])
    kinds = {"e-mail address": 2, "IP address": 1, "URL parameter": 1, "URL login": 1}
    assert dict(stripped_kinds(written, strip_column(written))) == kinds


@settings(max_examples=40, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=9).map("".join), max_size=30))
def test_stripping_is_final_and_keeps_the_strict_form(texts):
    written = pl.Series(texts, dtype=pl.String)
    stripped, strict = strip_column(written), strip_column(written, strict=True)
    assert strip_column(stripped).equals(stripped)
    assert strip_column(stripped, strict=True).equals(strict)
    assert strip_column(strict, strict=True).equals(strict)
    assert "".join(texts[:1]).isdigit() or strip_column(written[:1]).equals(stripped[:1])


def test_what_an_earlier_release_stored_has_the_same_strict_form():
    written, stored = map(pl.Series, zip(*RELEASED, strict=True))
    for form in (stored, strip_column(written)):
        assert strip_column(form, strict=True).to_list() == strip_column(written, strict=True).to_list()
