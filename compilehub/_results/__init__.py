"""Benchmark results: reading ours and PyTorch's, summarizing them, and the dashboard. Nothing here imports torch."""
