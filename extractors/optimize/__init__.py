"""Rewriting a stock network to run faster."""
