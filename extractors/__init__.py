"""Networks and algorithms: arrays in, arrays out."""
