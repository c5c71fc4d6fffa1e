"""A small world of drawn shapes, annotated in the layouts of the papers' data sets."""
