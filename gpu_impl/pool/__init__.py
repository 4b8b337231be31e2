"""Max and average pools, adaptive or not, and max unpooling."""
