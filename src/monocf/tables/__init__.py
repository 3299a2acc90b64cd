"""Tables as people save them: reading, typing and writing."""

from monocf.tables.atomic import atomic_path
from monocf.tables.cells import match_levels, match_names, parse_numbers

__all__ = ["atomic_path", "match_levels", "match_names", "parse_numbers"]
