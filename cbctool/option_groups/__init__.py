"""How options are declared and checked, and the groups that belong to no head."""
