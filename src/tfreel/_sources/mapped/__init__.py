"""A mapped dataset as a source: what its functions leave alone keeps its stored bytes."""
