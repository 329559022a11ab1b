"""Kalman's filter and smoother for a series plus a regression whose coefficients may drift.

The series is that of `series.py`, and its three states come first. A row of the (n, k) `design`
holds the regressors. The rows of the (3, k) `priors` are each coefficient's variance at the start,
its diffusion rate, and the rate at which it fades, which is 0 for a random walk.
"""

import math

import numpy as np

from rankfill._base.types import Floats
from rankfill._kernels.compiling import inlined, kernel
from rankfill._kernels.series import LEAST_VARIANCE, start_variances, transition

# What the filter keeps of each row: the prediction and its variance, the error and its variance.
_MEAN, _VARIANCE, _ERROR, _TOTAL, _WIDTH = range(5)


@inlined
def _move(
    step: float, params: Floats, priors: Floats, factors: Floats, added: Floats
) -> tuple[float, float]:
    """Set each state's factor and added variance over a step.

    Return how far the slope moves the level, and the covariance that is added between them.
    """
    rise, factors[1], factors[2], added[0], shared, added[1], added[2] = transition(step, params)
    factors[0] = 1.0
    for k in range(priors.shape[1]):
        fading = priors[2, k] * step
        factors[3 + k] = math.exp(-fading)
        share = -math.expm1(-2 * fading) / (2 * fading) if fading else 1.0
        added[3 + k] = priors[1, k] * step * share
    return rise, shared


@inlined
def _stationary(priors: Floats, k: int) -> float:
    return float(priors[1, k] / (2 * priors[2, k])) if priors[2, k] else 0.0


@kernel
def _filter(
    values: Floats,
    extra: Floats,
    steps: Floats,
    params: Floats,
    design: Floats,
    priors: Floats,
    diffuse: bool,
) -> tuple[Floats, Floats]:
    """Return what is kept of each row, and (n, states) the covariances of its prediction."""
    n, m = values.size, 3 + design.shape[1]
    kept, covariances, p = np.empty((n, _WIDTH)), np.empty((n, m)), np.zeros((m, m))
    state, factors, added, z = np.zeros(m), np.ones(m), np.zeros(m), np.zeros(m)
    last, rise, shared, z[0], z[2] = -1.0, 0.0, 0.0, 1.0, 1.0
    for t in range(n):
        step, c = steps[t] if t else np.inf, covariances[t]
        for k in range(3, m):
            z[k] = design[t, k - 3]
        if step == np.inf:
            state[:], p[:] = 0.0, 0.0
            p[0, 0], p[1, 1], p[2, 2] = start_variances(values, steps, t, params, diffuse)
            for k in range(3, m):
                p[k, k] = priors[0, k - 3] + _stationary(priors, k - 3)
        else:
            if step != last:
                last, (rise, shared) = step, _move(step, params, priors, factors, added)
            state[0] += rise * state[1]
            for a in range(m):
                p[0, a] += rise * p[1, a]
            for a in range(m):
                p[a, 0] += rise * p[a, 1]
            # The last row's update waits until here, so that the matrix is read once for both.
            before, inverse = covariances[t - 1].copy(), 1 / kept[t - 1, _TOTAL]
            before[0] += rise * before[1]
            inverse = inverse if values[t - 1] == values[t - 1] else 0.0
            for a in range(m):
                row, gain, factor = p[a], before[a] * inverse, factors[a]
                for b in range(m):
                    row[b] = (row[b] - gain * before[b]) * (factor * factors[b])
                row[a] += added[a]
                state[a] *= factor
            p[0, 1] += shared
            p[1, 0] += shared
        mean = variance = 0.0
        for a in range(m):
            row, total = p[a], 0.0
            for b in range(m):
                total += row[b] * z[b]
            c[a], mean, variance = total, mean + state[a] * z[a], variance + total * z[a]
        variance = max(variance, 0.0) + math.exp(params[4])
        error, total = values[t] - mean, variance + extra[t]
        kept[t, _MEAN], kept[t, _VARIANCE] = mean, variance
        kept[t, _ERROR], kept[t, _TOTAL] = error, total
        if error == error:
            for a in range(m):
                state[a] += c[a] * (error / total)
    return kept, covariances


def deviance(
    values: Floats, extra: Floats, steps: Floats, params: Floats, design: Floats, priors: Floats
) -> float:
    """Return −2 ln of the likelihood, less a constant."""
    kept = _filter(values, extra, steps, params, design, priors, True)[0][~np.isnan(values)]
    return float(np.sum(np.log(kept[:, _TOTAL]) + kept[:, _ERROR] ** 2 / kept[:, _TOTAL]))


def filtered(
    values: Floats, extra: Floats, steps: Floats, params: Floats, design: Floats, priors: Floats
) -> Floats:
    """Return (3, n) what a causal `follow` does."""
    kept = _filter(values, extra, steps, params, design, priors, False)[0]
    return np.array([kept[:, _MEAN], kept[:, _VARIANCE], np.zeros(values.size)])


@kernel
def smoothed(
    values: Floats, extra: Floats, steps: Floats, params: Floats, design: Floats, priors: Floats
) -> tuple[Floats, Floats]:
    """Return (3, n) what `follow` does, and (2, 3 + 2k) two sums for each variance.

    Their difference is twice the log likelihood's derivative by the variance's logarithm, and the
    second is the degrees of freedom that it uses. The variances are the slope's, the AR(1) term's,
    the noise's, the coefficients' at the start, and their diffusion rates.
    """
    kept, covariances = _filter(values, extra, steps, params, design, priors, True)
    n, m = covariances.shape
    out, sums, noise = np.zeros((3, n)), np.zeros((2, 2 * m - 3)), math.exp(params[4])
    # What later rows say of the states, and its precision, as in Durbin and Koopman's smoother.
    r, precision, onward = np.zeros(m), np.zeros((m, m)), np.zeros(m)
    factors, added, z, moved = np.ones(m), np.zeros(m), np.zeros(m), np.zeros(m)
    last, rise, shared, z[0], z[2] = -1.0, 0.0, 0.0, 1.0, 1.0
    for t in range(n - 1, -1, -1):
        c, error, total = covariances[t], kept[t, _ERROR], kept[t, _TOTAL]
        for k in range(3, m):
            z[k] = design[t, k - 3]
        shift = gain = link = 0.0
        for a in range(m):
            row, product = precision[a], 0.0
            for b in range(m):
                product += row[b] * c[b]
            moved[a], gain = product, gain + product * c[a]
            shift, link = shift + c[a] * r[a], link + c[a] * onward[a]
        if error != error:
            out[0, t] = kept[t, _MEAN] + shift
            out[1, t] = max(kept[t, _VARIANCE] - gain, LEAST_VARIANCE)
            if t < n - 1:
                out[2, t] = link / math.sqrt(out[1, t] * out[1, t + 1])
            for a in range(m):
                onward[a] = z[a] - moved[a]
        else:
            weighted, own = (error - shift) / total, (total + max(gain, 0.0)) / (total * total)
            out[0, t] = values[t] - weighted / own
            out[1, t] = max(1 / own - extra[t], LEAST_VARIANCE)
            sums[0, 2] += noise * weighted * weighted
            sums[1, 2] += noise * own
            for a in range(m):
                moved[a] = own / 2 * z[a] - moved[a] / total
                r[a], onward[a] = r[a] + weighted * z[a], 0.0
            for a in range(m):
                row, first, second = precision[a], z[a], moved[a]
                for b in range(m):
                    row[b] += first * moved[b] + second * z[b]
        step = steps[t] if t else np.inf
        if step == np.inf:
            _, added[1], added[2] = start_variances(values, steps, t, params, False)
            last, added[0], shared = -1.0, 0.0, 0.0
            for k in range(3, m):
                added[k] = _stationary(priors, k - 3)
                sums[0, k] += priors[0, k - 3] * r[k] * r[k]
                sums[1, k] += priors[0, k - 3] * precision[k, k]
        elif step != last:
            last, (rise, shared) = step, _move(step, params, priors, factors, added)
        sums[0, 0] += 2 * shared * r[0] * r[1]
        sums[1, 0] += 2 * shared * precision[0, 1]
        for a in range(m):
            place = a // 2 if a < 3 else m + a - 3
            sums[0, place] += added[a] * r[a] * r[a]
            sums[1, place] += added[a] * precision[a, a]
        if step == np.inf:
            r[:], precision[:], onward[:] = 0.0, 0.0, 0.0
            continue
        for a in range(m):
            row, factor = precision[a], factors[a]
            for b in range(m):
                row[b] *= factor * factors[b]
            r[a], onward[a] = r[a] * factor, onward[a] * factor
        r[1], onward[1] = r[1] + rise * r[0], onward[1] + rise * onward[0]
        for a in range(m):
            precision[1, a] += rise * precision[0, a]
        for a in range(m):
            precision[a, 1] += rise * precision[a, 0]
    return out, sums


@kernel
def innovations(
    table: Floats,
    values: Floats,
    extra: Floats,
    steps: Floats,
    params: Floats,
    design: Floats,
    priors: Floats,
) -> Floats:
    """Return what `whitened` does."""
    kept, covariances = _filter(values, extra, steps, params, design, priors, True)
    (n, q), m = table.shape, covariances.shape[1]
    errors, states, factors, added = np.zeros((n, q)), np.zeros((q, m)), np.ones(m), np.zeros(m)
    last, rise = -1.0, 0.0
    for t in range(n):
        if t == 0 or steps[t] == np.inf:
            states[:] = 0.0
        elif steps[t] != last:
            last, rise = steps[t], _move(steps[t], params, priors, factors, added)[0]
        root = 1 / math.sqrt(kept[t, _TOTAL])
        for j in range(q):
            state = states[j]
            state[0] += rise * state[1]
            for a in range(m):
                state[a] *= factors[a]
            if values[t] == values[t]:
                error = table[t, j] - state[0] - state[2]
                for k in range(3, m):
                    error -= state[k] * design[t, k - 3]
                errors[t, j] = error * root
                for a in range(m):
                    state[a] += covariances[t, a] * (error * root * root)
    return errors


@kernel
def harmonics(steps: Floats, frequencies: Floats) -> Floats:
    """Return (n, 2h) the cosine and the sine at each frequency, from the start of each series."""
    design, turns, last = np.empty((steps.size, 2 * frequencies.size)), frequencies * 1j, -1.0
    for t in range(steps.size):
        begins = t == 0 or steps[t] == np.inf
        if not begins and steps[t] != last:
            last, turns = steps[t], np.exp(2j * np.pi * steps[t] * frequencies)
        for k in range(frequencies.size):
            point = 1 + 0j
            if not begins:
                point = complex(design[t - 1, 2 * k], design[t - 1, 2 * k + 1]) * turns[k]
            design[t, 2 * k], design[t, 2 * k + 1] = point.real, point.imag
    return design
