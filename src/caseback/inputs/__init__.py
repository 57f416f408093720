"""Text and tables that studies read."""
