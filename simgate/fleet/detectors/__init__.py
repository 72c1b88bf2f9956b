"""Find incidents in a recording, each with the evidence for it.

`base` defines a detector and `catalogue` lists the built-in ones. `bursts` runs them and groups what they find.
"""
