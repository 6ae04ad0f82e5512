"""Which backends exist, what the user asked for, and the order in which to try them."""
