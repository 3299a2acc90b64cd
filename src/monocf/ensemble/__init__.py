"""A graph restated on bins of the columns, which is the form that the engine reads."""
