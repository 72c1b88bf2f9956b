"""The report on a decision, its safety case, its summaries for CI, and the plots and videos that commands draw.

The report is one HTML file that needs no network, and can be read with scripts turned off.
"""
