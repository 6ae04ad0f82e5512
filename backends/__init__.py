"""The backends that ship with compilehub. They use only what a third-party backend may use."""
