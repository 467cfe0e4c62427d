import polars as pl
import pytest

from tasa.events.personal_data import strip_column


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
        ("amex 3782-822463-10005", "amex <card>"),
        ("from 192.0.2.17:8080", "from <ip>:8080"),
        ("from 2001:db8::8a2e:370:7334", "from <ip>"),
        ("https://example.org/p/7?token=abc&u=1", "https://example.org/p/7"),
        ("/search?shoes", "/search"),
        ("example.org/cb#access_token=abc", "example.org/cb"),
        ("ftp://jo:secret@example.org/f", "ftp://example.org/f"),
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
    ],
)
def test_product_codes_stay(code):
    assert strip_column(pl.Series([code])).to_list() == [code]
