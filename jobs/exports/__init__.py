"""`vidgraph export`, and the formats that need pixels. The others are in `store/exports/`."""
