"""The pipeline of every fusion: a request is planned, fitted, and read or written."""
