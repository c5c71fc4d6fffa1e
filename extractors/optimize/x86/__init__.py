"""Layers for x86 processors: Winograd tiles, sparse products and int8."""
