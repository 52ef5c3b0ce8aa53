"""Accuracy and occluder localisation."""
