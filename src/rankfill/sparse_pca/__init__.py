"""Sparse leading eigenvectors of a covariance matrix, with proofs of optimality."""

from rankfill.sparse_pca._component import SparseComponent, sparse_component

__all__ = ["SparseComponent", "sparse_component"]
