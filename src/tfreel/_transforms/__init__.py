"""The steps, and their compilation into a program. `tfreel.transforms` exports the public ones."""
