"""Sparse dictionaries: their arithmetic, their files, and where in a model they read and write."""
