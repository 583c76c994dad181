"""One module a format. `registry` lists them, and `format` says what each provides."""
