"""What a call costs, and where the rates come from."""
