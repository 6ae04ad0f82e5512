"""What happened to each graph: the report, and the warnings."""
