"""Lowering a graph to ATen, splitting it between a backend and eager, and exporting the pieces."""
