"""From a failure to a report: known bugs, shrinking, scripts and the findings folder."""
