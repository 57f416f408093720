"""Making, opening and verifying run folders."""
