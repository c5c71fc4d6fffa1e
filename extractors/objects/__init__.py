"""Detecting objects, choosing which boxes to keep, and their features."""
