"""Hypothesis strategies for PyTorch."""
