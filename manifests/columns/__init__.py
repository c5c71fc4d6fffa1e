"""What the columns of a table mean: which name videos, and which give their segments."""
