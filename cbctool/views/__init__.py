"""Plots, explanations and HTML pages."""
