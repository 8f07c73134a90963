"""The process that runs ops, so that a crash, a hang or running out of memory costs one case and not the run."""
