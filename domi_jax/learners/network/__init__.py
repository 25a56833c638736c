"""A backbone's network as a learner, and the one loop that trains it."""
