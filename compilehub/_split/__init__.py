"""Splitting a graph by operator: between a backend and eager, and between a device and the CPU."""
