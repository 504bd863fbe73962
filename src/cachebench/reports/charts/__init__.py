"""The charts. Shape or position carries every distinction, and colour only repeats it."""
