"""Driving workers, in this process or on Ray."""
