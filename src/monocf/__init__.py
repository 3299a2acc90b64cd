"""Exact counterfactual explanations for tree models."""
