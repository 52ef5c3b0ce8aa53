"""Photos, the layouts that hold them, and occluders."""
