"""Vectors for nodes, made without labels."""
