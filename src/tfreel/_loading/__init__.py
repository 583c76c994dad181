"""Order, batches and prefetching."""
