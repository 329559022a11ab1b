"""What every layer uses: array types, checks of options, warnings and progress notes."""
