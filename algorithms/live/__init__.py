"""A live layer: a small file from which any view of a fusion is computed on demand."""
