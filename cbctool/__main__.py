"""`python -m cbctool`, which is also how torchrun starts it."""

from cbctool.cli.app import main

main()
