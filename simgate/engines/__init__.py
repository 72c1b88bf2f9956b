"""The simulators. Each has one engine, which runs every task that is written for it."""
