"""Tolerances, and the count of what was really compared. All judging is done in NumPy."""
