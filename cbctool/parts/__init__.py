"""The model of the object that every head shares: where it is, what its surroundings add to it, and its parts."""
