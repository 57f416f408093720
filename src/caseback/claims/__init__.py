"""Plans, measurements, findings, and the rule that gives a verdict."""
