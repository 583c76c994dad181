"""What a pack may do to each record, between its source and its shard."""
