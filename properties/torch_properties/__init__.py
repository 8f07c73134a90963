"""Property tests for PyTorch."""
