"""What earlier releases saved, in the form that this one reads."""
