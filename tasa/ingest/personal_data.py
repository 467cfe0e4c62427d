"""Stripping personal data from free text, while keeping what names an item.

A run of digits alone proves nothing, so each kind needs its own evidence: a card its issuer's prefix, its length and
its check digit; a phone number a country code, a telephone's grouping or a word such as "call" before it.

The strict form removes all that the patterns find. The usual form spares look-alikes and the URL parameters that name
an item. Stored events are matched by their strict form, so what the patterns find may never shrink: add an exception.
"""

from __future__ import annotations

import ipaddress
import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from tasa.store.hashes import distinct

_BEFORE = r"(?<![^\W_])(?<!\w[-.])"  # not the tail of a longer code
_AFTER = r"(?![^\W_]|[-.]\d)"

_QUERY = re.compile(r"(?P<query>(?<=[\w/])(?:\?(?=[^\s?]*=)|#(?=[^\s#]*=))\S*)")
_URL_QUERY = re.compile(r"(?:\b[a-z][a-z0-9+.-]{1,15}://|\bwww\.|(?<!\S)/)[^\s?]*(?P<query>\?\S*)", re.IGNORECASE)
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
    r"(\d(?:[ .-]?\d){6,14})" + _AFTER,
    re.IGNORECASE,
)

# Look-alikes, which only the strict form removes.
_FILE_NAME = re.compile(r"(?:@|%40)\d[\d.]*x?(?:\.min)?\.(?:svg|png|jpe?g|webp|gif|avif|ico|pdf|js|css|tgz)$", re.I)
_BEFORE_VERSION = re.compile(
    r"(?:(?:(?<!con)version|(?<![a-z])(?:v|ver|rv|build|release|firmware|sdk))[ :=_/\"']{1,4}"
    r"|(?:chrom(?:e|ium)|crios|edg(?:e|a|ios)?|opr|opera|firefox|safari|browser|app)[ /])$",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"(?:(?:19|20)\d\d[.-](?:0\d|1[0-2])[.-][0-3]\d|[0-3]\d[.-][0-3]\d[.-](?:19|20)\d\d)(?: [0-2]?\d(?:\.\d\d)?)?"
)
_ABOUT_CARDS = re.compile(r"card|visa|amex|credit|debit|pa(?:y|id)|(?<![a-z])(?:cc|pan)(?![a-z])|\S\s+\S+\s+\S", re.I)

# URL parameters are judged by their names, written as lower-case words with `_` between them, and by their values.
_PART = re.compile(r"[^?#&;]+")
_PARAMETER = re.compile(r"([\w.%\[\]-]{1,40})=([\w.,:/+%~|()!*'-]{1,120})")
_PRIVATE_NAME = re.compile(
    r"token|secret|passw|passc|(?<!as)sess|auth(?!or(?!i[sz]))|credential|signature|csrf|xsrf|nonce|cookie|saml|api_?key"
    r"|user|customer|visitor|member|account|client|subscriber|recipient|patient|device|login|mail|(?<!head)phone|mobile|addr"
    r"|birth|passport|(?:first|last|full|sur|nick|given|family)_?name|post(?:al)?_?code|zip_?code|tracking|affil|campaign"
    r"|clid|cli?c?k_?id|braid|refer|redirect|(?:^|_)(?:utm|mc|pk|mtm|hsa|gad|amz|goog|aff|pass|pwd?|pin|otp|jwt|sig|hmac"
    r"|[suv]id|cust|acct|tel|fax|ip|ssn|dob|iban|cc|cvv|cvc|pan|lat|latitude|lng|lon|longitude|zip|street|idfa|gaid)(?:_|$)"
    r"|^_"
)
_ITEM_NAME = re.compile(
    r"product|item|article|categor|(?:^|_)(?:sku|asin|isbn|ean|upc|gtin|pid|prod|cat|variant|brand|model|page|post|topic"
    r"|video|movie|track|album|list|course|listing|doc|slug|tab|version)(?:id)?(?:_|$)|^(?:id|v|p)$"
)
# These are private unless the name also says that they belong to an item, as `product_code` does.
_DOUBTFUL_NAME = re.compile(
    r"(?:^|_)(?:name|[fl]name|code|key|hash|state|ticket|invite|reset|verify|verifier|confirm|card|contact|profile|age"
    r"|gender|ll|geo|location|query|search|keywords?|term|text|message|msg|comment|ref|source|src|next|return|continue"
    r"|url|from|to|time|timestamp|ts|expires|rand|cb|uuid|guid|anonymous|distinct|request|order_id|transaction"
    r"|access|nick|handle|usr|uname|person|lead|player|student|employee|cid|si|igshid|srsltid|spm|trk|[ehkqsu])(?:_|$)"
)
_PRIVATE_PAGE = re.compile(
    r"(?:user|profile|account|member|customer|login|signin|auth|callback|reset|password|verify|confirm|activate|invite"
    r"|subscribe|session)s?(?:\.\w+)?/?$",
    re.IGNORECASE,
)
_OPAQUE = re.compile(  # random tokens, UUIDs, and numbers as long as a phone's or a social security number
    r"(?i:(?=[a-z]*\d)[a-z\d]{16}|[\da-f]{8}-[\da-f]{4}-|[a-z]{24})|(?=.*[a-z][A-Z])(?=.*\d)[\w-]{20}"
    r"|\d{10}|\d{3}-\d\d-\d{4}"
)
_NESTED = re.compile(r"[=?@]|\beyJ")  # another query, an address or a JSON Web Token


class _Rule(NamedTuple):
    quick_test: str  # nearly all text fails this, in Polars, and never meets the slow pattern
    pattern: re.Pattern[str]
    replace: Callable[[re.Match[str], bool], str]  # is given the match, and whether to be strict

    def apply(self, text: str, strict: bool) -> str:
        return self.pattern.sub(lambda found: self.replace(found, strict), text)


def strip_column(column: pl.Series, *, strict: bool = False) -> pl.Series:
    """Each result is final, and has the same strict form as its text. Only a bare card number needs the column."""
    written = distinct(column)[0].drop_nulls()
    written = written.filter(written.str.contains(SUSPECT))
    if written.is_empty():
        return column
    stripped = _strip(written, strict)
    if not strict and len(cards := _bare_cards(written)):
        stripped = stripped.replace(cards, "<card>")
    written, stripped = written.filter(changed := written != stripped), stripped.filter(changed)
    if not strict:
        # Sparing one match can hide or reveal another beside it. Such a text is stripped strictly.
        bare = _strip(written, True)
        stripped = stripped.zip_with(_strip(stripped, True) == bare, bare)
    return column.replace(written, stripped) if len(written) else column


def stripped_kinds(written: pl.Series, stripped: pl.Series) -> Counter[str]:
    """The number of rows that lost each kind of data. Whatever a removed URL parameter held counts as the parameter."""
    written, stripped = written.filter(changed := written != stripped), stripped.filter(changed)
    gained = {"e-mail address": "<email>", "phone number": "<phone>", "card number": "<card>", "IP address": "<ip>"}
    lost = {"URL parameter": "[?#&;=]", "URL login": r"://[^\s/@?#]+@"}
    return +Counter(
        {
            kind: int((more.str.count_matches(mark) > fewer.str.count_matches(mark)).sum())
            for marks, more, fewer in ((gained, stripped, written), (lost, written, stripped))
            for kind, mark in marks.items()
        }
    )


def _bare_cards(texts: pl.Series) -> pl.Series:
    """Where most of a column's long numbers are valid card numbers they are cards: of random ids, one in 27 is."""
    numbers = texts.filter(texts.str.contains(r"^[0-9]{14,16}$"))
    likely = sum(map(_is_card, sample := numbers.sort().gather_every(1 + len(numbers) // 1000))) > len(sample) / 2
    return numbers.filter([_is_card(number) for number in numbers]) if likely else numbers.clear()


def _strip(texts: pl.Series, strict: bool) -> pl.Series:
    """Apply the rules in order, and again to the texts that they changed, until nothing changes."""
    stripped = texts
    for rule in _RULES:
        suspects = stripped.filter(stripped.str.contains(rule.quick_test)).unique()
        if len(suspects):
            stripped = stripped.replace(suspects, pl.Series([rule.apply(text, strict) for text in suspects]))
    changed = stripped.filter(stripped != texts).unique()
    return stripped.replace(changed, _strip(changed, strict)) if len(changed) else stripped


def _query(found: re.Match[str], strict: bool) -> str:
    start = found.start("query")
    before = found.string[found.start() : start]
    if strict:
        return before
    private_page = _PRIVATE_PAGE.search(found.string, max(start - 20, 0), start) is not None
    kept = [part for part in _PART.findall(found["query"]) if _names_an_item(part, private_page)]
    return before + found["query"][0] + "&".join(kept) if kept else before


@lru_cache(maxsize=4096)
def _names_an_item(parameter: str, private_page: bool) -> bool:
    """A parameter of an unknown name is kept if its value is short and plain."""
    if not (found := _PARAMETER.fullmatch(parameter)) or (role := _role(found[1])) == "private":
        return False
    if private_page and (role != "item" or len(found[1]) <= 2):  # the `id` of `/profile` is a person's
        return False
    value = unquote(unquote(found[2])) if "%" in found[2] else found[2]
    if _NESTED.search(value) or (role != "item" and _OPAQUE.search(value)):
        return False
    if value.isalnum():
        return True
    spellings = {f"{found[1]}={text}" for text in (value, value.replace("+", " "))}
    return all(rule.apply(text, False) == text for text in spellings for rule in _RULES)


@lru_cache(maxsize=4096)
def _role(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", unquote(name)).lower()
    if _PRIVATE_NAME.search(words):
        return "private"
    return "item" if _ITEM_NAME.search(words) else "private" if _DOUBTFUL_NAME.search(words) else "unknown"


def _email(found: re.Match[str], strict: bool) -> str:
    return "<email>" if strict or not _FILE_NAME.search(found[0]) else found[0]


def _address(found: re.Match[str], strict: bool) -> str:
    version = "." in found[0] and _BEFORE_VERSION.search(found.string, max(found.start() - 16, 0), found.start())
    return "<ip>" if (strict or not version) and _is_address(found[0]) else found[0]


def _card(found: re.Match[str], strict: bool) -> str:
    """One random id in 27 is a valid card number, so unbroken digits need more evidence than that.

    They go if they stand in a sentence or near a word for paying, or if they repeat too few digits to be random.
    """
    digits = re.sub(r"\D", "", found[0])
    evident = strict or digits != found[0] or len(set(digits)) <= 3 or _ABOUT_CARDS.search(found.string)
    return "<card>" if evident and _is_card(digits) else found[0]


def _called(found: re.Match[str], strict: bool) -> str:
    return found[1] + "<phone>" if strict or not _DATE.fullmatch(found[2]) else found[0]


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return any(character.isdigit() for character in text)  # `add::face` is a path in a taxonomy


def _is_card(digits: str) -> bool:
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return luhn % 10 == 0 and _ISSUERS.fullmatch(digits) is not None


_RULES = (
    _Rule(r"\?", _URL_QUERY, _query),
    _Rule(r"[?#].*=", _QUERY, _query),
    _Rule("@", _URL_LOGIN, lambda found, strict: ""),
    _Rule("@|%40", _EMAIL, _email),
    _Rule(r"\d\.\d+\.\d", _IPV4, _address),
    _Rule(":.*:", _IPV6, _address),
    _Rule(r"(?:\d[ -]?){14}", _CARD, _card),
    _Rule(r"\+\d|\d[ ./)-]+\d\d", _PHONE, lambda found, strict: "<phone>"),
    _Rule(r"[ .:=#](?:\d[ .-]?){7}", _CALLED, _called),
)
SUSPECT = "|".join(rule.quick_test for rule in _RULES)
"""A text that does not match this loses nothing."""
