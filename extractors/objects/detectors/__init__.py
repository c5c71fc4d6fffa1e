"""Object detectors, one file a family."""
