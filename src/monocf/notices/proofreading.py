"""Point out to the lender the words in its letters that an applicant may not understand."""

import re
from collections.abc import Iterable, Iterator

from monocf.problem.settings import Settings
from monocf.reasons.results import RowReasons
from monocf.wording.formats import is_currency
from monocf.wording.names import looks_like_code
from monocf.wording.vocabulary import SHARE, Vocabulary

# Such as "A11", or "1 <= ... < 4 years".
_CODE = re.compile(r"^[A-Za-z]{1,3}_?\d+$|[<>=]|\.\.\.")


class Proofreader:
    """Nothing says which language a spec is in. So outside English, any word that is not the wording's is in doubt."""

    def __init__(self, words: Vocabulary, settings: Settings) -> None:
        self._words, self._settings, self._tables = words, settings, words.wording.tables
        self._is_english = words.wording.language == "en"
        self._seen: set[int | str] = set()  # each is pointed out once, however many batches name it

    def about_words(self, columns: Iterable[int], reasons: Iterable[str]) -> Iterator[str]:
        """`columns` are those that some letters name, and `reasons` the names of the reasons that they give."""
        columns, reasons = sorted({*columns} - self._seen), sorted({*reasons} - self._seen)
        self._seen.update(columns, reasons)
        if self._is_english and (names := [*filter(None, map(self._code_in, columns))]):
            yield (
                "Letters name columns in the table's own terms, and an applicant may not understand them: "
                f"{', '.join(names)}. Give each a label or names, in the spec or under [features] in the wording."
            )
        elif not self._is_english and (
            names := [*filter(None, map(self._foreign_in, columns)), *filter(self._is_foreign, reasons)]
        ):
            language = self._words.wording.formats.locale.get_language_name("en")
            yield (
                f"Letters take words from the spec or the table, which may not be {language}: {', '.join(names)}. "
                "Give them under [features], [units] and [reasons] in the wording."
            )

    def about_reasons(self, result: RowReasons) -> Iterator[str]:
        if not result.reasons:
            yield "Some letters give no reason, since no factor stands out. The table of codes says which."
        codes = self._settings.reason_codes
        for name in (reason.name for reason in result.reasons if codes and reason.code is None):
            what = f"a missing value of {name!r}" if "code" in codes.get(name, ()) else repr(name)
            yield f"reason_codes has no code for {what}, which some letters give as a reason."

    def _code_in(self, at: int) -> str | None:
        column = self._words.columns[at]
        if at in self._words.unlabelled and not column.virtual and looks_like_code(column.name):
            return column.name
        codes = [level for level in self._unnamed(at) if _CODE.search(level)]
        return f"{column.name} (its categories, such as {codes[0]})" if codes else None

    def _foreign_in(self, at: int) -> str | None:
        name, unit = self._words.columns[at].name, self._words.units[at]
        own = self._tables["features"].get(name, {})
        if "label" not in own:
            return name
        if self._unnamed(at) or (self._words.names[at] and "names" not in own):
            return f"{name} (its {'categories' if self._words.columns[at].levels else 'names'})"
        is_word = unit and unit != SHARE and unit.islower() and not is_currency(unit)
        return f"{name} (its unit)" if is_word and "unit" not in own and unit not in self._tables["units"] else None

    def _is_foreign(self, reason: str) -> bool:
        """A sentence of the wording's own replaces the name, and that of `reason_codes` too."""
        own, settings = self._tables["reasons"].get(reason, {}), self._settings
        if "text" in own:
            return False
        is_labelled = reason in settings.require or reason in settings.reason_groups
        if reason in settings.derived and settings.feature(reason).label:
            is_labelled = "label" not in self._tables["features"].get(reason, {})
        return "text" in settings.reason_codes.get(reason, ()) or (is_labelled and "label" not in own)

    def _unnamed(self, at: int) -> list[str]:
        """The categories that are written as the table has them. Those of digits alone, like "3+", need no words."""
        levels = self._words.columns[at].levels or ()
        return [x for x in levels if isinstance(x, str) and x not in self._words.names[at] and re.search(r"[^\d+]", x)]
