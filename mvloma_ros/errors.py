"""The one exception that users are meant to read."""


class InputError(ValueError):
    """Something the user gave is unusable. The message is one line and names the cause or fix."""
