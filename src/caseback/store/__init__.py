"""The run folder: its manifest, its captures and their formats."""
