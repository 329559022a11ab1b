"""The steps that held-out targets decide, in the same way for numbers and for classes."""
