"""The options that settle an ambiguous file, and the limits on any file."""

import codecs
import csv
from dataclasses import dataclass

from monocf.errors import DataError, SettingError, suggest

FORMATS = ("csv", "tsv", "parquet", "xlsx", "jsonl")
PANDAS_INDEX = "__index_level_0__"  # The column in which Arrow and Parquet keep an unnamed pandas index.
ROW_NUMBER = "__row_number__"  # Asked for among `names`, it holds each row's number in a CSV file or a sheet.
MAX_COLUMNS = 20_000
MAX_CELL_CHARACTERS = 131_072  # The csv module's own limit, which is global and so is left alone.
MAX_LINE_CHARACTERS = 16_000_000
MAX_UNPACKED_BYTES = 2_000_000_000

# The decimal mark is learnt chunk by chunk. Chunks have about this many cells, so --batch-size cannot change a result.
CHUNK_CELLS = 250_000

_CHARACTER_NAMES = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None is worked out from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    format: str | None = None
    column_names: str | None = None  # separated by commas, for a file with no header

    def __post_init__(self) -> None:
        # A tab or a semicolon is hard to type in a shell, so each also goes by name.
        for field in ("separator", "decimal"):
            character = getattr(self, field)
            object.__setattr__(self, field, _CHARACTER_NAMES.get(str(character).lower(), character))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SettingError(f"--separator is {self.separator!r}. Expected one character, such as ';', or 'tab'.")
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"--decimal is {self.decimal!r}. Expected 'point' or 'comma'.")
        if self.header_row is not None and self.header_row < 1:
            raise SettingError(f"--header-row is {self.header_row}. Expected a row number, counted from 1.")
        if self.format is not None:
            object.__setattr__(self, "format", self.format.lower().lstrip("."))
            if self.format not in FORMATS:
                raise SettingError(f"--format is {self.format!r}. {suggest(self.format, FORMATS)}")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise SettingError(
                    f"--encoding is {self.encoding!r}. Expected a name such as 'utf-8', 'utf-16' or 'cp1252'."
                ) from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    @property
    def names(self) -> tuple[str, ...]:
        """The names in `column_names`, where one with a comma stands in quotes."""
        lines = csv.reader((self.column_names or "").splitlines(), skipinitialspace=True)
        return tuple(name for line in lines for name in line)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Remove those not needed.")


def shown(cell: object) -> str:
    """A cell as a message quotes it: short, and with control codes escaped."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")
