"""The search for sparse components, its proofs, and the fit of `SparsePCA`."""
