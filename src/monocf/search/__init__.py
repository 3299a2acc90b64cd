"""The exact corner search: branch and bound over a forest's bins. It sees arrays and scalars only."""
