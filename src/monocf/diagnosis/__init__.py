"""Why nothing works for a row, and what would have to give."""
