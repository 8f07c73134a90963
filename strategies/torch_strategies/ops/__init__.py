"""The catalog of ops, a file for each family. Files that start with _ hold what families share."""
