"""What there is to say about a table and a model, in sentences and in one HTML page."""
