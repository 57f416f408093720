"""The techniques that studies and library users share."""
