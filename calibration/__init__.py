"""How often Caseback's verdicts and intervals are wrong. See docs/calibration.md."""
