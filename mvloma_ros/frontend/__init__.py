"""Frames in, stars of edges out."""
