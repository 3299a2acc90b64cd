"""A user's set-up: the settings, checked against the decision and the case base."""
