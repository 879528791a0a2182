"""Published releases: where the user gets them, which there are, and what is inside them."""
