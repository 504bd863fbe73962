"""All that uses maf-compaction. The rest of cachebench works where that library does not."""

DISTRIBUTION = "maf-compaction"
MODULE = "maf_compaction"
