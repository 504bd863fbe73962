"""Figures, eligibility and the choice of a winner, as typed numbers. All wording is in `reports`."""
