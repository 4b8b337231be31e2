"""Cases, and the arrays, layouts, facts and conditions that describe them."""
