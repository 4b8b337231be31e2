"""Kernel skeletons and geometry that several families of ops share, each header beside its launcher."""
