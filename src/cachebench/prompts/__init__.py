"""A request as a provider sees it: its text, its tokens, and the prefix that it shares with others."""
