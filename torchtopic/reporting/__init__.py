"""Results out: files for other programs."""
