"""An audit in words: for Python, a terminal, a spreadsheet and a browser."""
