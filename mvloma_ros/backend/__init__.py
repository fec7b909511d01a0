"""Stars of edges in, a trajectory out."""
