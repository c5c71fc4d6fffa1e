"""The Zarr store: writing, reading, checking and feeding trainers."""
