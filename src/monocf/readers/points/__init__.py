"""A scorecard as a table of features, bins and points."""
