"""Making a candidate into something callable, and judging it."""
