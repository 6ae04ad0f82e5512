"""Captured graphs and their tensors: reading facts from them, and copying them."""
