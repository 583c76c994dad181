"""The files of a source: listing, finding and reading them."""
