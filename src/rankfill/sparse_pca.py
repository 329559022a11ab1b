"""Sparse leading eigenvectors of a covariance matrix, with proofs of optimality."""

from rankfill._sparse_pca.component import SparseComponent, sparse_component

__all__ = ["SparseComponent", "sparse_component"]
