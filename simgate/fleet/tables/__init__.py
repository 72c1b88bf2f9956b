"""Read tables as people save them (CSV, Excel, JSON and Parquet) into named columns."""
