"""Benchmarks of monocf against other counterfactual libraries. Not part of the installed package."""
