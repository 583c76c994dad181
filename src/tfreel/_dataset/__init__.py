"""Finds shards and reads them as one sequence."""
