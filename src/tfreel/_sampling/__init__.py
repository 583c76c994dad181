"""Which records make each batch: arithmetic on positions, with no pixels."""
