"""Searching, profiles, budgets and the pytest plugin."""
