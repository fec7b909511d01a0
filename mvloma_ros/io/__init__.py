"""Images, calibration, bags, sequence folders and result files."""
