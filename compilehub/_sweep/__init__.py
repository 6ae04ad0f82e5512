"""`compilehub check --write-manifest`: measuring what a backend gets right, and writing the manifest that says so."""
