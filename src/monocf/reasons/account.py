"""The account of a refusal in words: what decided it, each reason, and what is missing.

The letter, the page and the command line all show these sentences. They name only what an applicant knows: a column
that is worked out from others is given by the facts behind it.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from monocf.arrays import Bools, Ints
from monocf.errors import SettingError, suggest
from monocf.features.schema import Schema
from monocf.problem.settings import Settings
from monocf.reasons.factors import Factor
from monocf.reasons.ways import Way
from monocf.wording.catalogue import Wording
from monocf.wording.names import readable
from monocf.wording.vocabulary import TIME_UNITS, Vocabulary

_MOST_FACTS = 4  # in one sentence


class Narrator:
    """A `row` is a point, as a list. Without `has_score`, the model gives only a yes or a no."""

    def __init__(self, words: Vocabulary, settings: Settings, has_score: bool) -> None:
        self.words, self._say, self._formats = words, words.wording.say, words.wording.formats
        self._own: Mapping[str, Mapping[str, str]] = words.wording.tables["reasons"]
        self._codes, self._has_score = settings.reason_codes, has_score
        # Rows repeat the same few phrases many times.
        self._fact, self._plain_reason = lru_cache(20_000)(self._write_fact), lru_cache(20_000)(self._write_reason)
        self.label, self.summary = lru_cache(None)(self._label), lru_cache(None)(self._summary)

    def own_text(self, factor: Factor, is_missing: bool) -> str | None:
        """The lender's own sentence: from the catalogue, or else from `reason_codes`."""
        text = self._own.get(factor.name, {}).get("missing" if is_missing else "text")
        return text or coded(self._codes, factor, is_missing).get("text")

    def factor(self, factor: Factor, row: list[float], behind: Bools, extremes: Ints, sign: int) -> str:
        """`behind` and `extremes` say, by column, whether it counts against the row, and if it is too low or high."""
        verb = "against" if not self._has_score else "lowered" if sign > 0 else "raised"
        if factor.kind == "column":
            at = factor.columns[0]
            return self._plain_reason(at, row[at], extremes.item(at), verb)
        pairs = zip(factor.columns, factor.facts_of_each, strict=True)
        facts = {
            at: extremes.item(at) if at == column else 0 for column, each in pairs if behind[column] for at in each
        }
        text = self._facts(row, facts)
        if self._has_own_label(factor):
            return self._say(f"factor.group_{verb}", label=self.label(factor), facts=text)
        return self._say(f"factor.together_{verb}" if len(facts) > 1 else f"factor.{verb}", facts=text)

    def rule(self, factor: Factor, row: list[float], blanks: Sequence[int], says_more: bool) -> str:
        """`blanks` are the missing facts, where nothing else is wrong. `says_more`: another sentence will follow."""
        label = self.label(factor)
        if blanks:
            return self._say("rule.unchecked", label=label, blanks=self._labels(blanks))
        if says_more or not factor.facts:
            return self._say("rule.broken", label=label)
        facts = self._facts(row, dict.fromkeys(factor.facts, 0))
        return self._say("rule.broken_by", label=label, facts=facts)

    def grounds(self, row: list[float], columns: Sequence[int]) -> str | None:
        """What another model, which a rule reads, holds most against the row."""
        if not columns:
            return None
        return self._say("rule.grounds", facts=self._facts(row, dict.fromkeys(columns, 0)))

    def limits(self, row: list[float], clauses: Sequence[Sequence[Way]]) -> str | None:
        """What each broken clause of a rule needs, beside the row's own values."""
        sentences: list[str] = []
        for ways in filter(None, clauses):
            phrases = [
                self._say(
                    "rule.way",
                    label=self.words.labels[way.column],
                    limit=self._limit(way),
                    value=self.words.about(way.column, row[way.column], way.values[0]),
                )
                for way in ways
            ]
            # Advice may meet the rule by two smaller changes, and must not seem to contradict either limit.
            entry = "rule.needs_either" if len(ways) > 1 else "rule.also_needs" if sentences else "rule.needs"
            entry = "rule.needs_at_score" if ways[0].is_for_score else entry
            sentences.append(self._say(entry, ways=self._formats.any_of(phrases)))
        return " ".join(sentences) or None

    def threshold(self, row: list[float], way: Way, sign: int) -> str:
        label, value = self.words.labels[way.column], self.words.about(way.column, row[way.column])
        entry = "threshold.higher" if sign > 0 else "threshold.lower"
        return self._say(entry, label=label, value=value, others=self._limit(way))

    def unscored(self, blanks: Sequence[int]) -> str:
        return self._say("factor.unscored", blanks=self._labels(blanks))

    def request(self, blanks: Sequence[int]) -> str | None:
        if not blanks:
            return None
        nouns = self._formats.all_of([self.words.wording.noun(self.words.labels[at]) for at in blanks])
        return self._say("summary.request", label=self._labels(blanks), noun=nouns)

    def _summary(self, broken: int, unchecked: int, sign: int | None, passes: bool) -> str:
        """`sign` is 1 if the score is too low, -1 if too high, 0 if neither, and None if there is no score.

        A score that `passes` the threshold can still be too low for a rule that reads it.
        """
        counts = {"summary.rules": broken, "summary.also_unchecked" if broken else "summary.unchecked": unchecked}
        sentences = [self._say(entry, count) for entry, count in counts.items() if count]
        if sign is None:
            sentences.append(self._say("summary.unscored"))
        elif not self._has_score:
            sentences += [self._say("summary.no")] if sign else []
        elif sign == 0:
            sentences.append(self._say("summary.score_passes"))
        else:
            side = "too_low" if sign > 0 else "too_high"
            entry = f"{side}_for_rules" if passes else f"also_{side}" if sentences else side
            sentences.append(self._say(f"summary.{entry}"))
        return " ".join(sentences)

    def _label(self, factor: Factor) -> str:
        if label := self._own.get(factor.name, {}).get("label"):
            return label
        if factor.kind in ("requirement", "group"):
            return readable(factor.name, "") if "_" in factor.name else factor.name
        if self._has_own_label(factor) or not factor.facts:
            return self.words.labels[factor.columns[0]]
        return self._labels(factor.facts)

    def _has_own_label(self, factor: Factor) -> bool:
        is_named = factor.kind == "group" or "label" in self._own.get(factor.name, ())
        return is_named or factor.columns[0] not in self.words.unlabelled

    def _write_reason(self, at: int, value: float, extreme: int, verb: str) -> str:
        return self._say(f"factor.{verb}", facts=self._fact(at, value, extreme))

    def _write_fact(self, at: int, value: float, extreme: int) -> str:
        words, column = self.words, self.words.columns[at]
        if entry := self._lack(at, value):
            return self._say(entry, label=words.labels[at])
        if column.levels is not None or value in words.names[at]:
            return self._say("fact.plain", label=words.labels[at], value=words.plain(at, value))
        ends = ("few", "many") if at in words.counts else ("low", "high")
        ends = ("short", "long") if words.units[at] in TIME_UNITS else ends
        entry = ends[extreme > 0] if extreme else "plain"
        return self._say(f"fact.{entry}", label=words.labels[at], value=words.about(at, value))

    def _lack(self, at: int, value: float) -> str | None:
        """The entry for a cell that is blank, or holds a code without a name."""
        column = self.words.columns[at]
        is_code = column.levels is None and value in column.codes and value not in self.words.names[at]
        return "fact.blank" if math.isnan(value) else "fact.no_amount" if is_code else None

    def _facts(self, row: list[float], extremes: Mapping[int, int]) -> str:
        """Those that are missing in the same way share one phrase."""
        facts, lacking = [], dict[str, list[int]]()
        for at, extreme in extremes.items():
            if entry := self._lack(at, row[at]):
                lacking.setdefault(entry, []).append(at)
            else:
                facts.append(self._fact(at, row[at], extreme))
        for entry, columns in lacking.items():
            labels = shortened(self.words.wording, [self.words.labels[at] for at in columns], _MOST_FACTS)
            facts.append(self._say(entry, label=labels))
        return shortened(self.words.wording, facts, _MOST_FACTS)

    def _labels(self, columns: Sequence[int]) -> str:
        return self._formats.all_of([self.words.labels[at] for at in columns])

    def _limit(self, way: Way) -> str:
        values = [self.words.value(way.column, value) for value in way.values]
        if way.relation == "one_of":
            return self._formats.any_of(values)
        if self.words.columns[way.column].levels is not None:
            return self.words.onwards(way.column, way.values[0], way.relation == "at_least")
        return self._say(f"value.{way.relation}", value=values[0])


def shortened(wording: Wording, phrases: list[str], most: int) -> str:
    """A list in words. A long one ends in a count of the rest."""
    if len(phrases) > most + 1:
        phrases = [*phrases[:most], wording.say("fact.more", len(phrases) - most)]
    return wording.formats.all_of(phrases)


def check_names(wording: Wording, schema: Schema, settings: Settings) -> None:
    """A misspelt name in a lender's catalogue would leave one label of a letter in the wrong language."""
    reasons = [*schema.requirements, *settings.reason_groups, *schema.index]
    for table, known in (("features", [*schema.index, *settings.features]), ("reasons", reasons)):
        for name in (name for name in wording.tables[table] if name not in known):
            raise SettingError(f"The wording's [{table}] names {name!r}, which is unknown here. {suggest(name, known)}")


def coded(codes: Mapping[str, Mapping[str, Any]], factor: Factor, is_missing: bool) -> Mapping[str, Any]:
    """The factor's entry in `reason_codes`.

    The usual entry never stands in for that of a missing value: "income too low" would be untrue of a blank.
    """
    entry = codes.get(factor.name, {})
    return dict(entry.get("missing", {})) if is_missing else entry
