"""Learn how the columns move in time."""
