"""What the steps of a pipeline do to each column, on its way to the model."""
