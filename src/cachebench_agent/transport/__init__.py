"""Record and compact model calls as they cross HTTP. `http.py` moves the bytes, and `exchange.py` follows one call."""
