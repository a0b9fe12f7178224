"""One thin Processing algorithm for each workflow."""
