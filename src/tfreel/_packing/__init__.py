"""Plans a pack, converts the items and commits the result."""
