"""The command line: parse, make one call to `cbctool.api`, print."""
