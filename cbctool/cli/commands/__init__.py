"""A module a command. Its `run` parses, makes one library call and prints; its docstring is the manual page."""
