"""The tasks that come with simgate. They use `simgate.batched` alone, so each can be copied as a template."""
