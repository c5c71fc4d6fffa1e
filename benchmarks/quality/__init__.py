"""Accuracy on labelled data, beside a published method."""
