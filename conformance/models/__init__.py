"""Records the calls that a real model makes, and checks them."""
