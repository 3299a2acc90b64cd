"""The language in which users write derived columns, rules, requirements and thresholds."""
