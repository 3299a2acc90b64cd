"""`monocf serve`: an HTTP API and a what-if page for one explainer."""
