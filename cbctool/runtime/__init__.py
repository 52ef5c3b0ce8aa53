"""Where and how a command runs: the device, other processes, progress and files."""
