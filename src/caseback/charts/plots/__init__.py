"""What `caseback.plot` draws: a file for each kind of result, and the kit that they share."""
