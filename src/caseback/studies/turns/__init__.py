"""Whether a shift turns the state round the clock face."""
