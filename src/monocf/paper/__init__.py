"""The experiment of "Counterfactuals as Explanations for Monotonic Classifiers", behind `monocf reproduce`."""
