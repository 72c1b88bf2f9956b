"""Search for the failures that nobody has reported. The function to start from is `search_task`.

- `space` turns the plausible faults into axes with levels, and a *case* is a few of those together.
- `guide` chooses the next case, from how near the earlier ones in `history` came to failing.
- `investigation` reduces a case that failed, and confirms it on fresh seeds.
- `jobs` lets many of those share each batch of episodes, within the budget, and `episodes` runs the batch.
- `envelope`, `records` and `proposals` say what was found.
"""
