"""Group effects: what the other rows of its group say of a row."""
