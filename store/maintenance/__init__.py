"""Looking after a store: verify, compact, copy, remove and the summary."""
