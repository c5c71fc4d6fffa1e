"""Reference models for five papers, each trained from a store. See docs/papers.md."""
