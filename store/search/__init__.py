"""Ranking a store's videos and moments for a text, by their vectors and their speech."""
