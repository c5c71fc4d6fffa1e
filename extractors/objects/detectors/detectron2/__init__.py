"""detectron2's R-CNNs."""
