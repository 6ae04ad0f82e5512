"""Plumbing that knows nothing of compiling: files, containers, memory, progress, threads, processes and devices."""
