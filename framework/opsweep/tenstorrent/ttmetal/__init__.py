"""tt-metal's files, flags and checkouts."""
