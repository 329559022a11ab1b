"""Model files: their schema, the migration of older ones, and the archive that holds them."""
