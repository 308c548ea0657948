"""Turns a saved network into one for other features, and keeps what it has learned."""
