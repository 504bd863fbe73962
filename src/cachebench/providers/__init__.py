"""The routes to a model: a framework client for each, with usage and errors made uniform."""
