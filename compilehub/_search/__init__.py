"""Finding the fastest candidate for `backend="fastest"`, and storing the decision."""
