"""Finds the nodes whose narrow arithmetic spoils the outputs, by running them in float32."""
