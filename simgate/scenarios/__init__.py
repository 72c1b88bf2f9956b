"""Scenarios: their schema, their draws, and their growth from incidents."""
