"""File names from users' ids."""

import re
import unicodedata

_MOST_BYTES = 100
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # on Windows, with any suffix


def file_stem(id: str) -> str:
    """A name that is safe on any system and in a shell, and cannot leave its folder. Different ids may share one."""
    stem = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFKC", id))
    stem = stem.encode()[:_MOST_BYTES].decode(errors="ignore").strip(".-_") or "row"
    return f"_{stem}" if _DEVICES.match(stem) else stem
