"""Users' data frames, whatever their library: columns by name, dtypes, and ids."""
