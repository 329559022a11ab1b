"""Rows in time order: state-space models of the columns, checked on held-out gaps."""
