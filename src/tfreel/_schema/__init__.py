"""Field kinds, roles and their inference."""
