"""The exact corner search: branch and bound over an ensemble's bins. It sees arrays and scalars only."""
