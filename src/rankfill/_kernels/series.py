"""Kalman's filter and smoother for one series in continuous time.

A series is a damped trend, plus an AR(1) term, plus white noise. Its states are the trend's level
and slope, and that term. `params` holds the logarithms of five state-space parameters: the slope's
diffusion rate and time constant, the same two for the AR(1) term, and the noise's variance. `steps`
are the times since the row before, and are infinite where a series begins. NaN is a hole, and
`extra` adds to each value's noise.
"""

import math

import numpy as np

from rankfill._base.types import Floats, Indices
from rankfill._kernels.compiling import inlined, kernel

# Errors count as Student's, so that a few jumps do not make a smooth series rough.
_DOF = 8.0
# The smoother subtracts variances, and rounding must not take the result to zero.
LEAST_VARIANCE = 1e-12
# So many times what the trend can move leaves a level open.
_DIFFUSE = 100.0
# What the filter keeps of each row: the prediction and its variance, the covariances of the three
# states with it, the error and its variance, and the transition into the row.
_MEAN, _VARIANCE, _LEVEL, _SLOPE, _AR, _ERROR, _TOTAL, _RISE, _DAMP, _PHI, _WIDTH = range(11)


@inlined
def _stationary(params: Floats) -> tuple[float, float]:
    return math.exp(params[0] + params[1]) / 2, math.exp(params[2] + params[3]) / 2


@kernel
def start_variances(
    values: Floats, steps: Floats, t: int, params: Floats, diffuse: bool
) -> tuple[float, float, float]:
    """Return those of the three states, for a series that begins in row `t`.

    The level is about as far from the mean as any value. If `diffuse`, that is not taken to hold
    before the first value: a trend would be bent back towards the mean there.
    """
    (of_slope, of_ar), lead = _stationary(params), 0.0
    while diffuse and values[t] != values[t]:
        t += 1
        if t == values.size or steps[t] == np.inf:
            return 1.0, of_slope, of_ar
        lead += steps[t]
    moved = of_slope * lead * min(lead, 2 * math.exp(params[1]))
    return 1 + _DIFFUSE * moved, of_slope, of_ar


@kernel
def transition(
    step: float, params: Floats
) -> tuple[float, float, float, float, float, float, float]:
    """Return the level's rise for a unit slope, and the factors of the slope and the AR(1) term.

    Then come the added variances: the level's, its covariance with the slope, and the other two.
    """
    (of_slope, of_ar), tau = _stationary(params), math.exp(params[1])
    x, phi = step / tau, math.exp(-step / math.exp(params[3]))
    lost = -math.expm1(-x)
    cubic = 2 * x - 2 * lost - lost * lost if x > 1e-2 else x**3 * (2 / 3 - x / 2)
    q00, q01 = of_slope * tau * tau * cubic, of_slope * tau * lost * lost
    q11, q22 = of_slope * lost * (2 - lost), of_ar * (1 - phi * phi)
    return tau * lost, 1 - lost, phi, q00, q01, q11, q22


@kernel
def _filter(
    values: Floats, extra: Floats, steps: Floats, params: Floats, kept: Floats, diffuse: bool
) -> float:
    """Return minus the log likelihood, and fill `kept` unless it is empty."""
    noise = math.exp(params[4])
    level = slope = ar = p00 = p01 = p02 = p11 = p12 = p22 = 0.0
    rise = damp = phi = q00 = q01 = q11 = q22 = loss = 0.0
    last, product = -1.0, 1.0
    for t in range(values.size):
        step = steps[t] if t else np.inf
        if step == np.inf:
            level = slope = ar = p01 = p02 = p12 = 0.0
            p00, p11, p22 = start_variances(values, steps, t, params, diffuse)
        else:
            if step != last:
                last, (rise, damp, phi, q00, q01, q11, q22) = step, transition(step, params)
            level, slope, ar = level + rise * slope, damp * slope, phi * ar
            p00 += rise * (2 * p01 + rise * p11) + q00
            p01, p02 = damp * (p01 + rise * p11) + q01, phi * (p02 + rise * p12)
            p11, p12, p22 = damp * damp * p11 + q11, damp * phi * p12, phi * phi * p22 + q22
        c0, c1, c2 = p00 + p02, p01 + p12, p02 + p22
        variance = max(c0 + c2, 0.0) + noise
        error, total = values[t] - level - ar, variance + extra[t]
        if kept.size:
            kept[t, _MEAN], kept[t, _VARIANCE] = level + ar, variance
            kept[t, _LEVEL], kept[t, _SLOPE], kept[t, _AR] = c0, c1, c2
            kept[t, _ERROR], kept[t, _TOTAL] = error, total
            goes_on = step < np.inf
            kept[t, _RISE], kept[t, _DAMP], kept[t, _PHI] = rise, damp * goes_on, phi * goes_on
        if error == error:
            inverse = 1 / total
            k0, k1, k2 = c0 * inverse, c1 * inverse, c2 * inverse
            level, slope, ar = level + k0 * error, slope + k1 * error, ar + k2 * error
            p00, p01, p02 = p00 - k0 * c0, p01 - k0 * c1, p02 - k0 * c2
            p11, p12, p22 = p11 - k1 * c1, p12 - k1 * c2, p22 - k2 * c2
            # One logarithm serves many rows.
            product *= total * (1 + error * error * inverse / _DOF) ** 9
            if not 1e-100 < product < 1e100:
                loss, product = loss + math.log(product), 1.0
    return 0.5 * (loss + math.log(product))


@kernel
def follow(
    values: Floats,
    extra: Floats,
    steps: Floats,
    params: Floats,
    causal: bool,
    diffuse: bool = False,
) -> Floats:
    """Run the smoother, or only the filter if `causal`.

    Return (3, n): each value as the others predict it, the variance of that, and the correlation
    of a hole's error with the next row's.
    """
    n = values.size
    kept, smoothed = np.empty((n, _WIDTH)), np.zeros((3, n))
    _filter(values, extra, steps, params, kept, diffuse)
    # What later rows say of the states, and its precision, as in Durbin and Koopman's smoother.
    r0 = r1 = r2 = n00 = n01 = n02 = n11 = n12 = n22 = a0 = a1 = a2 = 0.0
    for t in range(n - 1, -1, -1):
        if causal or t == n - 1 or steps[t + 1] == np.inf:
            r0 = r1 = r2 = n00 = n01 = n02 = n11 = n12 = n22 = a0 = a1 = a2 = 0.0
        else:
            rise, damp, phi = kept[t + 1, _RISE], kept[t + 1, _DAMP], kept[t + 1, _PHI]
            r1, r2, a1, a2 = rise * r0 + damp * r1, phi * r2, rise * a0 + damp * a1, phi * a2
            n11 = rise * rise * n00 + 2 * rise * damp * n01 + damp * damp * n11
            n12, n22 = phi * (rise * n02 + damp * n12), phi * phi * n22
            n01, n02 = rise * n00 + damp * n01, phi * n02
        c0, c1, c2 = kept[t, _LEVEL], kept[t, _SLOPE], kept[t, _AR]
        m0, m1 = n00 * c0 + n01 * c1 + n02 * c2, n01 * c0 + n11 * c1 + n12 * c2
        m2 = n02 * c0 + n12 * c1 + n22 * c2
        shift, gain = c0 * r0 + c1 * r1 + c2 * r2, c0 * m0 + c1 * m1 + c2 * m2
        error, total = kept[t, _ERROR], kept[t, _TOTAL]
        if error != error:
            smoothed[0, t] = kept[t, _MEAN] + shift
            smoothed[1, t] = max(kept[t, _VARIANCE] - gain, LEAST_VARIANCE)
            if t < n - 1:
                shared = c0 * a0 + c1 * a1 + c2 * a2
                smoothed[2, t] = shared / math.sqrt(smoothed[1, t] * smoothed[1, t + 1])
            a0, a1, a2 = 1 - m0, -m1, 1 - m2
            continue
        weighted, precision = (error - shift) / total, (total + gain) / (total * total)
        smoothed[0, t] = values[t] - weighted / precision
        smoothed[1, t] = max(1 / precision - extra[t], LEAST_VARIANCE)
        m0, m1, m2 = m0 / total, m1 / total, m2 / total
        r0, r2, a0, a1, a2 = r0 + weighted, r2 + weighted, 0.0, 0.0, 0.0
        n00, n01, n02 = n00 + precision - 2 * m0, n01 - m1, n02 + precision - m0 - m2
        n12, n22 = n12 - m1, n22 + precision - 2 * m2
    return smoothed


@kernel
def whitened(table: Floats, values: Floats, extra: Floats, steps: Floats, params: Floats) -> Floats:
    """Return the standardised innovations of each column of `table`; 0 where `values` is NaN."""
    n, q = table.shape
    kept, errors, states = np.empty((n, _WIDTH)), np.zeros((n, q)), np.zeros((3, q))
    _filter(values, extra, steps, params, kept, False)
    for t in range(n):
        if steps[t] == np.inf:
            states[:] = 0
        rise, damp, phi = kept[t, _RISE], kept[t, _DAMP], kept[t, _PHI]
        root = 1 / math.sqrt(kept[t, _TOTAL])
        k0, k1, k2 = kept[t, _LEVEL] * root, kept[t, _SLOPE] * root, kept[t, _AR] * root
        is_seen = values[t] == values[t]
        for k in range(q):
            level, ar = states[0, k] + rise * states[1, k], phi * states[2, k]
            error = (table[t, k] - level - ar) * root if is_seen else 0.0
            errors[t, k], states[0, k] = error, level + k0 * error
            states[1, k], states[2, k] = damp * states[1, k] + k1 * error, ar + k2 * error
    return errors


@inlined
def _cost(
    values: Floats, extra: Floats, steps: Floats, params: Floats, prior: Floats, none: Floats
) -> float:
    cost = 0.0
    for i in range(5):
        if not prior[0, i] <= params[i] <= prior[1, i]:
            return np.inf
        cost += 0.5 * ((params[i] - prior[2, i]) / prior[3, i]) ** 2
    return float(cost + _filter(values, extra, steps, params, none, False))


@kernel
def likeliest(
    values: Floats, extra: Floats, steps: Floats, starts: Floats, prior: Floats
) -> Floats:
    """Return the MAP parameters, by Nelder and Mead's search from the best of some `starts`.

    The rows of `prior` are the least and greatest values, the means and the standard deviations.
    """
    none, corners, costs = np.empty((0, _WIDTH)), np.empty((8, 5)), np.full(8, np.inf)
    for s in range(len(starts)):
        cost = _cost(values, extra, steps, starts[s], prior, none)
        if cost < costs[0] or s == 0:
            costs[0] = cost
            for i in range(5):
                corners[0, i] = starts[s, i]
    for c in range(1, 6):
        for i in range(5):
            away = -1.5 if corners[0, i] > prior[2, i] else 1.5
            corners[c, i] = corners[0, i] + away * (i == c - 1)
        costs[c] = _cost(values, extra, steps, corners[c], prior, none)
    best = 0
    for _ in range(200):
        best = worst = 0
        for c in range(6):
            best = c if costs[c] < costs[best] else best
            worst = c if costs[c] > costs[worst] else worst
        if not costs[worst] - costs[best] > 0.05 + 1e-4 * values.size:
            break
        second = costs[best]
        for c in range(6):
            second = max(second, costs[c]) if c != worst else second
        # The last two corners are trials: the worst one mirrored, and then further or less far.
        for trial in (6, 7):
            reach = 1.0 if trial == 6 else 2.0 if costs[6] < costs[best] else -0.5
            costs[trial] = np.inf
            if trial == 6 or not costs[best] <= costs[6] < second:
                for i in range(5):
                    centre = -corners[worst, i]
                    for c in range(6):
                        centre += corners[c, i]
                    corners[trial, i] = centre / 5 + reach * (centre / 5 - corners[worst, i])
                costs[trial] = _cost(values, extra, steps, corners[trial], prior, none)
        better = 6 if costs[6] <= costs[7] else 7
        for c in range(6):
            if c == worst and costs[better] < costs[c]:
                costs[c] = costs[better]
                for i in range(5):
                    corners[c, i] = corners[better, i]
                break
        else:
            for c in range(6):
                for i in range(5):
                    corners[c, i] = (corners[c, i] + corners[best, i]) / 2
                costs[c] = _cost(values, extra, steps, corners[c], prior, none)
    optimum: Floats = corners[best].copy()
    return optimum


@kernel
def borrowed(
    filled: Floats, spreads: Floats, partners: Indices, slopes: Floats, correlation: Floats
) -> Floats:
    """Return (2, n) a weighted sum of some columns, and its variance from their fills' errors."""
    moments, q = np.empty((2, len(filled))), partners.size
    holes, sizes = np.empty(q, np.int32), np.empty(q)
    for t in range(len(filled)):
        total, variance, count = 0.0, 0.0, 0
        for k in range(q):
            total += slopes[k] * filled[t, partners[k]]
            holes[count], sizes[count] = partners[k], slopes[k] * spreads[t, partners[k]]
            count += sizes[count] != 0
        for a in range(count):
            shared = sizes[a] / 2
            for b in range(a):
                shared += sizes[b] * correlation[holes[a], holes[b]]
            variance += 2 * sizes[a] * shared
        moments[0, t], moments[1, t] = total, max(variance, 0.0)
    return moments


@kernel
def chained(noise: Floats, correlations: Floats) -> Floats:
    """Turn (n, d) independent standard normal rows into paths with these lag-one correlations."""
    paths = noise.copy()
    for t in range(1, len(paths)):
        for j in range(paths.shape[1]):
            rho = min(max(correlations[t - 1, j], -1.0), 1.0)
            paths[t, j] = rho * paths[t - 1, j] + math.sqrt(1 - rho * rho) * noise[t, j]
    return paths
