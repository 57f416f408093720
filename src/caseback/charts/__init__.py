"""The kit with which studies' figures and `caseback.plot` are drawn."""
