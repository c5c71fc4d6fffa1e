"""Decoding: exactly the frames of a sequential decode, upright and in display proportions."""
