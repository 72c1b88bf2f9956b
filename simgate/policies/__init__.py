"""Checkpoints on disk, and the policies that they load as."""
