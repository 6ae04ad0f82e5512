"""Deciding what of a model to tune, and having a worker process or the cache provide the builds."""
