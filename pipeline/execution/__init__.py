"""Doing that work: the worker, its decoder processes and its batches."""
