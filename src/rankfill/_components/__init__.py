"""Principal components of a fitted table."""
