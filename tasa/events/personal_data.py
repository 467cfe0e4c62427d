"""Stripping personal data from free text, while leaving product codes alone.

A run of digits alone proves nothing, so each kind needs its own evidence: a card its issuer's prefix, its length and
its check digit; a phone number a country code, a telephone's grouping or a word such as "call" before it.
"""

from __future__ import annotations

import ipaddress
import re

import polars as pl

_BEFORE = r"(?<![^\W_])(?<!\w[-.])"  # not the tail of a longer code
_AFTER = r"(?![^\W_]|[-.]\d)"

_QUERY = re.compile(r"(?:(?<=[\w/])\?(?=[^\s?]*=)|(?<=[\w/])#(?=[^\s#]*=))\S*")
_URL_QUERY = re.compile(r"((?:\b[a-z][a-z0-9+.-]{1,15}://|\bwww\.|(?<!\S)/)[^\s?]*)\?\S*", re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)[^\s/@]+@")
_EMAIL = re.compile(
    r"(?<![\w.+%'-])[\w.+%'-]+(?:@|%40)(?!\dx\.(?:png|jpe?g|webp|gif)\b)(?:[\w-]+\.)+[^\W\d_]{2,}", re.IGNORECASE
)
_IPV4 = re.compile(_BEFORE + r"(?<!version )\d{1,3}(?:\.\d{1,3}){3}" + _AFTER, re.IGNORECASE)
_IPV6 = re.compile(r"(?<![^\W_])(?:[0-9a-f]{1,4}|(?=::))(?::[0-9a-f]{0,4}){2,7}(?![\w:])", re.IGNORECASE)
_CARD = re.compile(_BEFORE + r"(?:\d{14,16}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))" + _AFTER)
_ISSUERS = re.compile(r"(?:4\d|5[0-8]|2[2-7]|35|6[0-57])\d{14}|3[47]\d{13}|3[068]\d{12}")
_PHONE = re.compile(
    _BEFORE
    + r"(?:\+[1-9](?:[ .()-]{0,2}\d){7,14}"  # international
    + r"|(?:1[ .-]?)?\([2-9]\d\d\) ?\d{3}[ .-]?\d{4}"  # North American
    + r"|(?:1[ .-])?[2-9]\d\d([ .-])\d{3}\1\d{4}"
    + r"|(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ /])(?:\d{3,4} \d{3,4}|\d{6,8})"  # with a trunk prefix
    + r"|0[1-9]([ .])\d\d(?:\2\d\d){3})"
    + _AFTER
)
_CALLED = re.compile(
    r"\b((?:call|tel|telephone|phone|mobile|cell|fax|sms|whatsapp)(?: (?:me|us|number|no|at|on|is))*[ .:=#]{1,3})"
    r"\d(?:[ .-]?\d){6,14}" + _AFTER,
    re.IGNORECASE,
)
# Nearly all text fails this quick test, and never meets the slow patterns.
_SUSPECT = r"[@?=]|%40|:.*:|\d\.\d+\.\d|[0-9]{14}|[ +.:#](?:[0-9][ ./()-]{0,2}){7}|[0-9][ ./)-]+[0-9]{2}"


def strip_personal_data(text: str) -> str:
    text = _QUERY.sub("", _URL_QUERY.sub(r"\1", text))
    text = _EMAIL.sub("<email>", _URL_LOGIN.sub("", text))
    for address in (_IPV4, _IPV6):
        text = address.sub(lambda found: "<ip>" if _is_address(found[0]) else found[0], text)
    text = _CARD.sub(lambda found: "<card>" if _is_card(re.sub(r"\D", "", found[0])) else found[0], text)
    return _CALLED.sub(r"\1<phone>", _PHONE.sub("<phone>", text))


def strip_column(column: pl.Series) -> pl.Series:
    distinct = column.unique().drop_nulls()
    suspects = distinct.filter(distinct.str.contains(_SUSPECT))
    changes = {text: stripped for text in suspects if (stripped := strip_personal_data(text)) != text}
    return column.replace(changes) if changes else column


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return any(character.isdigit() for character in text)  # `add::face` is a path in a taxonomy


def _is_card(digits: str) -> bool:
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return luhn % 10 == 0 and _ISSUERS.fullmatch(digits) is not None
