"""Any detector of transformers, with fixed classes or an open vocabulary."""
