"""From the cells of a table to the numbers of `x`, whichever format the cells came from."""
