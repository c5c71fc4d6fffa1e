"""Shots and camera movement, from a thumbnail of every frame."""
