"""The `mvloma` command."""
