"""For each study, `CASES`: simulated captures with a known truth, measured by that study's own analysis."""
