"""Bounds above any real use. What exceeds one is refused before memory is set aside for it."""

MAX_IMAGE_PIXELS = 2**26
"""67 megapixels: twice an 8K frame."""
MAX_KEYPOINTS = 8192
MAX_VIEWS = 64
"""In a star."""
MAX_REQUEST_VIEWS = 32
"""In one request to the matcher's service, since live frames wait for its star."""
MAX_PENDING_REQUESTS = 4
MAX_THREADS = 256
