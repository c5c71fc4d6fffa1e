"""Loops over a network's activations, which Numba compiles for the processor at hand.

They do in one pass what would take torch many, and leave the dense products to oneDNN. None checks
its bounds. Only x86 processors use them, so callers import them late, and a GPU never loads Numba.
"""

WIDTH = 16  # values that most loops take at once: their last axis must be a multiple of it
