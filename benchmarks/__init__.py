"""Speed and quality, each figure beside its peer's from the same run."""
