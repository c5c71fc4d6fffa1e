"""Networks that give one vector for a frame, a window of frames or a word."""
