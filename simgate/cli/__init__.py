"""The `simgate` command. A command imports what it needs when it runs, which keeps `--help` fast."""
