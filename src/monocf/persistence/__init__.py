"""The .mcf format, and the models inside it."""
