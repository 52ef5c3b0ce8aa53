"""The baseline: a linear layer on the mean feature."""
