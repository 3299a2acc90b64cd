"""The principal reasons for a refusal."""
