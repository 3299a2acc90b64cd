"""Read a step by running its code on stand-ins for its table, which record each operation as a node."""
