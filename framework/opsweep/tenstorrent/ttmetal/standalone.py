"""The module of vectors that state everything themselves: those that `run -i FILE.yaml` makes."""

backend = "tensix"
