"""Stores on SQL databases, through SQLAlchemy."""
