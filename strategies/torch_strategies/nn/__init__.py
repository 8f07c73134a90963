"""The catalog of modules, a file for each family. Files that start with _ hold what families share."""
