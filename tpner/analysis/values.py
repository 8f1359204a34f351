"""Canonical values of numbers, amounts of money and phone numbers.

A parser returns None for a mention that has no single exact reading, such as 三四千 or 100多.
"""

import re
from decimal import Decimal
from functools import lru_cache

from tpner.analysis.folding import build_lookup_key, fold_mention

_CACHE_SIZE = 1 << 15
SPOKEN_DIGITS = str.maketrans("零〇一幺二两三四五六七八九", "0011223456789")

_UNIT_LETTERS = str.maketrans("wk", "万千")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_DECIMAL = re.compile(r"[-+]?\d+(?:\.\d+)?", re.ASCII)
_SCALED = re.compile(r"(.+[点.].+?)(百万|千万|千|万|亿)")
_APPROXIMATE = re.compile("[一二两三四五六七八九]{2}")
_MEASURE_WORD = re.compile(r"(?:个月|个|期|次|笔|张|件|台|户|人|天|年|度|倍|岁|分)$")
_CURRENCY = re.compile(r"^(?:人民币|rmb|cny|¥)|(?:人民币|rmb|cny|yuan|钱|整)+$")
_MONEY_PARTS = re.compile(
    r"(?:(?P<yuan>.+?)[元块圆]|(?=.+[毛角分]))零?"
    r"(?:(?P<jiao>[^毛角分])(?:[毛角]|$))?零?(?:(?P<fen>[^毛角分])分?)?"
)
_PHONE_SEPARATOR = re.compile(r"[-\s().·]")
_PHONE = re.compile(r"(?:(?:\+|00)?86(?=1\d{10}$))?(\+?\d{3,15})", re.ASCII)


@lru_cache(maxsize=_CACHE_SIZE)
def parse_number(mention: str) -> str | None:
    """The decimal form of a numeral, which may have a measure word: 十二期 gives 12."""
    return _format_decimal(_parse_numeral(_MEASURE_WORD.sub("", build_lookup_key(mention))))


@lru_cache(maxsize=_CACHE_SIZE)
def parse_money(mention: str) -> str | None:
    """The amount in yuan: 1.6w gives 16000, and 三块五 gives 3.5. Other currencies give None."""
    amount = _CURRENCY.sub("", build_lookup_key(mention))
    if not (match := _MONEY_PARTS.fullmatch(amount)):
        return _format_decimal(_parse_numeral(amount))
    yuan, jiao, fen = match.groups()
    if jiao and re.search("[元块圆]零.$", amount):  # 三块零五 is 3.05.
        jiao, fen = None, jiao
    total = Decimal(0)
    for numeral, divisor in (yuan, 1), (jiao, 10), (fen, 100):
        if (number := _parse_numeral(numeral or "0")) is None:
            return None
        total += number / divisor
    return _format_decimal(total)


@lru_cache(maxsize=_CACHE_SIZE)
def parse_phone(mention: str) -> str | None:
    """The digits of a phone number, without the country code of a Chinese mobile number."""
    digits = _PHONE_SEPARATOR.sub("", fold_mention(mention).translate(SPOKEN_DIGITS))
    return match[1] if (match := _PHONE.fullmatch(digits)) else None


def _parse_numeral(numeral: str) -> Decimal | None:
    numeral = _THOUSANDS_SEPARATOR.sub("", numeral).translate(_UNIT_LETTERS)
    if _DECIMAL.fullmatch(numeral):
        return Decimal(numeral)
    # cn2an rejects 一点五万, and multiplies floats.
    if scaled := _SCALED.fullmatch(numeral):
        mantissa, scale = _parse_numeral(scaled[1]), _parse_numeral(f"一{scaled[2]}")
        return None if mantissa is None or scale is None else mantissa * scale
    # cn2an reads 七八 (seven or eight) as 78, and 三点 (three o'clock) as 3.
    if _APPROXIMATE.fullmatch(numeral) or numeral.endswith("点") or len(numeral) > 30:
        return None
    from cn2an import cn2an

    try:
        return Decimal(str(cn2an(numeral, "smart")))
    except ValueError, LookupError:
        return None


def _format_decimal(number: Decimal | None) -> str | None:
    if number is None:
        return None
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
