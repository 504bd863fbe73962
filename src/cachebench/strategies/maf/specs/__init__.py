"""The strategies of maf-compaction."""
