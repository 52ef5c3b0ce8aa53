"""Whole photos: their objects, and the one that a classifier should look at."""
