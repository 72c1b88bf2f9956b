"""Turn the configuration that a team trains with into the one that is gated.

`gated` is the way in. It applies `play_mode`, `curriculum` and `adaptation`. `differences` lists what those changed,
and `notes` says what a decision should warn of.
"""
