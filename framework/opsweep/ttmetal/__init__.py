"""All that exists only for tt-metal's files and checkouts. The core reaches it through entry points."""
