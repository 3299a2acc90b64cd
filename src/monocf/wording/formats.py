"""Numbers, money, percentages, dates and lists, as a locale writes them. The conventions are CLDR's, through Babel."""

import datetime
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
from babel import Locale, UnknownLocaleError, lists, numbers

from monocf.errors import SettingError

Affixes = tuple[tuple[str, str], tuple[str, str]]  # what goes before and after a positive amount, and a negative one
_NO_BREAK = "\N{NO-BREAK SPACE}"


class Formats:
    """No method rounds: each writes the number that it is given."""

    def __init__(self, name: Any) -> None:
        try:
            self.locale = locale = Locale.parse(name.strip().replace("-", "_"))
        except (AttributeError, ValueError, UnknownLocaleError):
            raise SettingError(
                f"locale is {name!r}. Expected a language, with or without a country, such as 'de' or 'en_US'."
            ) from None
        self._point, self._minus = numbers.get_decimal_symbol(locale), numbers.get_minus_sign_symbol(locale)
        self._group = numbers.get_group_symbol(locale)
        self._groups_by_three = locale.decimal_formats[None].grouping == (3, 3)
        self.affixes = cache(self._affixes)

    def number(self, value: float, unit: str | None = None) -> str:
        """`unit` may be "%" or a currency. The caller adds any other."""
        size = abs(value)
        whole = int(size)
        if self._groups_by_three:  # Babel takes ten times as long, and a table of advice holds many numbers
            text = f"{whole:,}".replace(",", self._group)
        else:
            text = numbers.format_decimal(whole, locale=self.locale)
        if size != whole:
            fraction = np.format_float_positional(size).partition(".")[2]
            text += self._point + (fraction.ljust(2, "0") if is_currency(unit) else fraction)
        before, after = self.affixes(unit)[bool(value < 0)]
        return before + text + after

    def plural_form(self, value: float) -> str:
        return str(self.locale.plural_form(int(value) if value == int(value) else Decimal(repr(float(value)))))

    def date(self, day: datetime.date, format: str = "long") -> str:
        from babel.dates import format_date

        return format_date(day, format, self.locale)

    def all_of(self, phrases: Sequence[str]) -> str:
        return phrases[0] if len(phrases) == 1 else lists.format_list(phrases, locale=self.locale)

    def any_of(self, phrases: Sequence[str]) -> str:
        return phrases[0] if len(phrases) == 1 else lists.format_list(phrases, "or", self.locale)

    def _affixes(self, unit: str | None) -> Affixes:
        symbol = ""
        if unit == "%":
            pattern = self.locale.percent_formats[None]
        elif unit and is_currency(unit):
            pattern, symbol = self.locale.currency_formats["standard"], numbers.get_currency_symbol(unit, self.locale)
        else:
            pattern = self.locale.decimal_formats[None]

        def affixes(side: int) -> tuple[str, str]:
            before, after = (x[side].replace("-", self._minus) for x in (pattern.prefix, pattern.suffix))
            if before.endswith("¤") and symbol[-1].isalpha():
                before += _NO_BREAK
            return before.replace("¤", symbol), after.replace("¤", symbol)

        return affixes(0), affixes(1)


@cache
def is_currency(unit: str | None) -> bool:
    """A sign such as "$" or "R$", or an ISO code such as "EUR"."""
    if not unit:
        return False
    return unicodedata.category(unit[-1]) == "Sc" or (len(unit) == 3 and unit.isupper() and numbers.is_currency(unit))
