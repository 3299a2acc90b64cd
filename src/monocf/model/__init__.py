"""A decision as one graph of plain data, and its evaluation on points and on intervals."""
