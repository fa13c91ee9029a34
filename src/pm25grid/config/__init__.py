"""The settings: one module per subject, and `load`, which checks and resolves them."""
