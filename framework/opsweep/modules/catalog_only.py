"""The module of vectors that name a catalog op and state everything else too: those that `accuracy` pins."""

backend = None
