"""What is probably wrong with a data set: single photos, and shortcuts to its classes."""
