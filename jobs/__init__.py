"""The command line and the runners that drive workers."""
