"""`check`: the catalog's own properties, pointed at a user's function or module."""
