"""From the bytes of a message or a file to pixels."""
