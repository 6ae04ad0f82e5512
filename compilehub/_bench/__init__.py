"""`compilehub bench`: its models, measuring one case, and writing the records."""
