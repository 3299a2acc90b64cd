"""Ask the user's own model about rows, and learn which values it can take."""
