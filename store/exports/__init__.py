"""A store in the layouts that published trainers and other tools read."""
