"""Choosing the few frames that stand for a video."""
