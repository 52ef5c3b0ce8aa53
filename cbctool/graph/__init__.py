"""The shared component graph and its score against a taxonomy. Needs no torch."""
