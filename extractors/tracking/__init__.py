"""Linking boxes through time: slots within a clip, identities through a video."""
