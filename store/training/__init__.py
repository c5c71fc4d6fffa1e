"""A store as batches for PyTorch."""
