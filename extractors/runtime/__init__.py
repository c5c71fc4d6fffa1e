"""What every network needs: a device, cores, preprocessing and weights."""
