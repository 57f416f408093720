"""Worlds whose answers are known, by study. See `calibration/known.py`."""
