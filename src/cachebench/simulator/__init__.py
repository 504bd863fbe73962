"""A provider and a model that need no network. They see the request and nothing else."""
