"""The public functions, and the objects that `compile` returns."""
