"""DETR on a ResNet."""
