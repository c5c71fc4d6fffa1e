"""Reading text, CSV, TSV, JSON, JSON Lines and Parquet files as one kind of table."""
