"""One strategy on one seed: converse, snapshot, probe. The unit of retry, resume and spend."""
