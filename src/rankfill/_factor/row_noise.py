"""A noise of its own for a row that contradicts the model.

Training rows can obey a relation exactly that a new row, perhaps only rounded, does not. Under the
model's noise its scores would go to any length to explain that.
"""

from collections.abc import Iterator

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._factor.inference import infer
from rankfill._factor.posterior import Posterior
from rankfill._kernels import packed

# The variances that may be added to every column's noise: from rounding to beyond its spread.
_ADDED = 10.0 ** np.arange(-8, 2)
# In twice the log likelihood: what a larger noise must gain, and what shows that it is too large.
_LEAST_GAIN, _PAST_THE_BEST = 12.0, 2.0
# A row's likelihood is Student's, since a row may be large as a whole and yet obey the model.
_ROW_DOF = 6.0


def contradicting(posterior: Posterior) -> Iterator[tuple[Ints, Posterior]]:
    """Yield the places of rows that need more noise, with their posterior under it."""
    block, model = posterior.given, posterior.model
    rows = np.flatnonzero(_distances(posterior) > 2 * posterior.cell_counts + 30)
    if not rows.size:
        return
    best = _deviances(posterior)[rows] - _LEAST_GAIN
    chosen, last = np.zeros(block.n_rows), best + _LEAST_GAIN
    models = {}
    for added in _ADDED[model.noise.min() < _ADDED]:
        models[added] = model.with_added_noise(added)
        deviances = _deviances(infer(block.take_rows(rows), models[added]))
        chosen[rows[deviances < best]] = added
        going = deviances < last + _PAST_THE_BEST
        rows, best, last = rows[going], np.minimum(best, deviances)[going], deviances[going]
        if not rows.size:
            break
    for added in np.unique(chosen[chosen > 0]):
        rows = np.flatnonzero(chosen == added)
        yield rows, infer(block.take_rows(rows), models[added])


def _distances(posterior: Posterior) -> Floats:
    """Return each row's squared Mahalanobis distance, whose mean is its number of cells."""
    # The scores' prior is standard, but for the model of a fold.
    model = posterior.model
    scores = posterior.scores[:, :-1] - model.score_mean
    weighted = scores @ packed.unpack(model.prior_information[0], model.rank)
    distances: Floats = posterior.chi_square + np.einsum("ia,ia->i", weighted, scores)
    return distances


def _deviances(posterior: Posterior) -> Floats:
    """Return −2 ln likelihood."""
    block, distances = posterior.block, _distances(posterior)
    log_noise = block.times(block.mask, np.log(posterior.model.noise)[:, None])[:, 0]
    spread = (posterior.cell_counts + _ROW_DOF) * np.log1p(distances / _ROW_DOF)
    return posterior.log_dets + log_noise + spread
