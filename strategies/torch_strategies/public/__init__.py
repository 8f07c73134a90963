"""The strategies that users import. Each runs the catalog's own generators, with Hypothesis making the choices."""
