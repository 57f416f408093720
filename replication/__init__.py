"""Sets the findings of the two source reports beside those of saved runs, as a page of the manual."""
