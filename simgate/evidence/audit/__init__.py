"""Audit and approval: show, trace, verify, reproduce and export the recorded evidence, and sign decisions off."""
