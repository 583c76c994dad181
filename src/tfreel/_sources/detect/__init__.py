"""Every guess about what a source is. The guesses become options, which the readers follow."""
