"""TEMPORARY"""

from cachebench.reports.table import Table

Appendix = Table
