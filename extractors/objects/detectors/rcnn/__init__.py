"""What the R-CNNs of torchvision and detectron2 share."""
