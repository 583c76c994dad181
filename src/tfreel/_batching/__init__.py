"""From the records of a request to one batch."""
