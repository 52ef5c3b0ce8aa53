"""Compositional networks."""
