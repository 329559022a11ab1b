"""Files in and out: the readers and writers of tables."""
