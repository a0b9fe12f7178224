"""The tables and parameter studies of both papers, redone on the data that we have."""
