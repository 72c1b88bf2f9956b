"""Plan the way out of `insufficient`: which real trials to run next, and the sheet to record them on."""
