"""All that exists only for Tenstorrent. The core reaches it through entry points, and never imports it."""
