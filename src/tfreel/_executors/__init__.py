"""The threads, processes and devices on which batches are made."""
