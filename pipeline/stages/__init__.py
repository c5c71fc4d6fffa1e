"""One file a stage. `table.py` lists them."""
