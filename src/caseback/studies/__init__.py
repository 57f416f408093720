"""The built-in studies, one folder each."""
