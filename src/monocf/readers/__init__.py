"""One file for each model library. `registry` says which reads what."""
