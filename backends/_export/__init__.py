"""What the adapters of runtimes that take exported models share."""
