"""How each kind of fault enters a replay, and which values are tried for it first."""
