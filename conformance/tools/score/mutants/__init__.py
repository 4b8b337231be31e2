"""A benchmark of diagnosis on faults that nobody has listed: plain kernels, each with one random edit."""
