"""Images in, matches out."""
