"""Plumbing that knows nothing of compiling: text, files, progress, child processes and device names."""
