"""The signed ledger and what it fixes, which are the truth, and their index in MLflow."""
