"""Image classifiers that reason over parts. Each command is a function in `cbctool.api`."""

__version__ = "0.1.0"
