"""Times kernels against the GPU's copy bandwidth."""
