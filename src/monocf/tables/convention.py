"""Whether a file writes 1,234.5 or 1.234,5."""

from collections import Counter

import polars as pl

from monocf.errors import DataError
from monocf.tables.cells import is_missing, number_pattern, tidied
from monocf.tables.options import shown

_OTHER = {".": ",", ",": "."}


class Convention:
    """Learns a file's decimal mark from its chunks, and rewrites their numbers with a point.

    A cell such as 1,5 or 1.25 has one reading and so is evidence. One such as 1.234 has two, and needs evidence.
    """

    def __init__(self, stated: str | None, comma_separated: bool = False) -> None:
        self._stated = stated
        self._comma_separated = comma_separated
        self._votes: Counter[str] = Counter()
        self._relied_on: str | None = None  # once a cell such as 1.234 was read by a mark, that mark must stay

    def rewrite(self, chunk: pl.DataFrame) -> pl.DataFrame:
        if self._stated == "." or chunk.is_empty():
            return chunk
        columns = chunk.columns if self._stated else self._comma_columns(chunk)
        return chunk.with_columns(_with_points(chunk[name]) for name in columns)

    def _comma_columns(self, chunk: pl.DataFrame) -> list[str]:
        """The columns that have decimal commas. Raises if a cell has two readings and the others do not settle it."""
        tallies = _tally(chunk)
        if self._comma_separated:
            # Such files nearly always use points, so a lone 1,5 is more likely a slip than a convention.
            tallies = tallies.with_columns(pl.col(",").replace(1, 0))
        self._votes.update({mark: int(tallies[mark].sum()) for mark in _OTHER})
        mark = self._relied_on or ("," if self._votes[","] > self._votes["."] else ".")
        for column in tallies.filter(pl.col("either") > 0).iter_rows(named=True):
            votes, against = self._votes[mark], self._votes[_OTHER[mark]]
            if self._comma_separated:
                settled = mark == "."
            else:
                # The evidence must be three to one, and at first one cell of it for every twenty in doubt.
                settled = votes > 3 * against and (self._relied_on is not None or 20 * votes >= column["either"])
            if not settled or column[_OTHER[mark]] > max(column[mark], column["either"] / 20):
                raise DataError(
                    f"Column {chunk.columns[column['position']]!r} has {shown(column['example'])}, where the mark "
                    "could start the decimals or group the thousands. Pass --decimal point or --decimal comma."
                )
            self._relied_on = mark
        if mark == ",":
            return chunk.columns
        return [chunk.columns[at] for at in tallies.filter(2 * pl.col(",") > pl.col("filled"))["position"]]


def _tally(chunk: pl.DataFrame) -> pl.DataFrame:
    """For each column that is mostly numbers, how many cells need a decimal point, need a comma, or allow either."""
    cell, point, comma = pl.col("cell"), pl.col("point"), pl.col("comma")
    # One long column makes one query, however wide the table is.
    cells = pl.DataFrame({"cell": pl.concat(chunk.get_columns(), rechunk=True)})
    cells = cells.with_columns(position=pl.int_range(pl.len()) // chunk.height).drop_nulls()
    marked = (
        cells.filter(cell.str.contains("[.,\uff0e\uff0c]"))
        .with_columns(tidied(cell))
        .with_columns(point=cell.str.contains(number_pattern(".")), comma=cell.str.contains(number_pattern(",")))
        .group_by("position")
        .agg(
            (point & ~comma).sum().alias("."),
            (comma & ~point).sum().alias(","),
            either=(point & comma).sum(),
            example=cell.filter(point & comma).first(),
            numbers=(point | comma).sum(),
        )
        .filter(pl.col("numbers") > 0)
    )
    rest = cells.filter(pl.col("position").is_in(marked["position"].implode()))
    words = rest.filter(cell.str.contains(r"\p{L}{2}")).filter(~is_missing(cell)).group_by("position").len("words")
    tallies = marked.join(rest.group_by("position").len("filled"), "position").join(words, "position", how="left")
    return tallies.filter(2 * pl.col("words").fill_null(0) <= pl.col("filled")).sort("position")


def _with_points(cells: pl.Series) -> pl.Series:
    text = tidied(pl.first())
    rewritten = text.str.replace_many({".": "", ",": "."})
    is_number = text.str.contains(number_pattern(","))
    return cells.to_frame().select(pl.when(is_number).then(rewritten).otherwise(pl.first())).to_series()
