"""One HTML page from the records of one or more runs."""
