"""Tables with one row an image or a box, whichever format holds them."""
