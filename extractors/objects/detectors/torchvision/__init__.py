"""torchvision's R-CNNs."""
