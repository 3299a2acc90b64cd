"""Each library's model as one neutral ensemble of trees. No package above this one looks inside a model."""
