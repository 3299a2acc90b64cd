"""From a table of rows to checked answers, and those as objects, frames and sentences."""
