"""One call of `explain`: from a table of rows to checked answers."""
