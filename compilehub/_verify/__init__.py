"""Comparing a build with eager, and leaving no trace of the extra runs."""
