"""The map's file, and its exports."""
