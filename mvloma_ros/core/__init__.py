"""Settings, errors, limits, and the types that cross packages. It imports none of the rest."""
