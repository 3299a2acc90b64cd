"""The explainer: what it is built from, what it returns, and how it is stored."""
