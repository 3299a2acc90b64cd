"""What counts as a yes: the model, its threshold, the margin, companion models and policy rules."""
