"""Collects sweep modules as pytest tests, on request."""
