"""Bags, data sets, folders and videos as frames, and their ground truth."""
