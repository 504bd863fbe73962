"""Digest's algorithm: when to cut a conversation, what to keep, and how that reads. It needs no framework.

Start at `compactor.py`. The middleware, the transport and the proxy only translate messages and hold the state.
"""
