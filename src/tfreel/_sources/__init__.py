"""One module an input format, all yielding the same items."""
