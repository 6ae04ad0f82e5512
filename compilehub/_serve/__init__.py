"""The life of one graph: who serves it, and who takes over after a failure."""
