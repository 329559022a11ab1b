"""Inference from multiply imputed tables."""
