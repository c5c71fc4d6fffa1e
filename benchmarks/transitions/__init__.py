"""Training the network that finds transitions, on edits made for the purpose."""
