"""Conversations as pure data: a function of the settings and the seed."""
