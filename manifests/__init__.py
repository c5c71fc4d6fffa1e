"""Corpus manifests and the built-in recipes."""
