"""The rivals. Only problem.py and process.py are imported by the harness; the rest run in the rivals' environment."""
