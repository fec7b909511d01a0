"""The checks of `mvloma doctor`: install, model, topics and frames."""
