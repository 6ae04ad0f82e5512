"""`tune`: one export for a whole call, its race, serving it, and the saved folder."""
