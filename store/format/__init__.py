"""What is on disk, and which of it counts. docs/store-format.md describes it."""
