"""Quality indices, as sums that stream over tiles."""
