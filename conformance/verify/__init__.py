"""Records what a real model computes: to check its calls, or to hold it against its export."""
