"""Scene graphs: spatial, motion and learned predicates between objects."""
