"""A coding agent's session: few user turns, long tool loops, a large fixed prefix and real pauses."""
