"""The inner loops of the factored solvers. Factors are padded to a multiple of four columns."""

import numpy as np

from rankfill._base.types import Floats, Indices, Ints
from rankfill._kernels.compiling import kernel
from rankfill._kernels.simd import add, fill4, load4, multiply, store, total


@kernel
def pull_cells(
    starts: Ints,
    columns: Indices,
    targets: Floats,
    places: Indices,
    low: Floats,
    high: Floats,
    weight: float,
    left: Floats,
    right: Floats,
    left_gradient: Floats,
    right_gradient: Floats,
) -> float:
    """Return ½·weight·Σ excess², and add its gradient to the last two arguments.

    A cell's excess is how far its target less `left @ right.T` is outside a `Slack`.
    """
    width = left.shape[1]
    derivatives = np.empty(right.shape[0])
    active = np.empty(right.shape[0], np.intp)
    squares = 0.0
    for i in range(starts.size - 1):
        # List the cells with an excess first: a branch on it would be mispredicted half the time.
        count = 0
        for cell in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j, slot = np.uint32(columns[cell]), np.uint32(places[cell])
            lanes = fill4(0.0)
            for t in range(0, width, 4):
                product = multiply(load4(left, i * width + t), load4(right, j * width + t))
                lanes = add(lanes, product)
            error = total(lanes) - targets[cell]
            excess = error - min(max(error, -high[slot]), -low[slot])
            squares += excess * excess
            derivatives[np.uint64(count)] = weight * excess
            active[np.uint64(count)] = j * width
            count += excess != 0.0
        for t in range(0, width, 4):
            row, gradient = load4(left, i * width + t), load4(left_gradient, i * width + t)
            for m in range(count):
                slope, place = fill4(derivatives[m]), active[m] + t
                gradient = add(gradient, multiply(slope, load4(right, place)))
                step = multiply(slope, row)
                store(right_gradient, place, add(load4(right_gradient, place), step))
            store(left_gradient, i * width + t, gradient)
    return 0.5 * weight * squares


@kernel
def remember_step(
    direction: Floats,
    length: float,
    old: Floats,
    new: Floats,
    scaling: Floats,
    step: Floats,
    change: Floats,
) -> tuple[float, float, float]:
    """Store a step and its change of gradient; return s·y, y·Dy and g·Dg, with D = `scaling`."""
    curvature = change_size = gradient_size = 0.0
    for i in range(direction.size):
        s, y = length * direction[i], new[i] - old[i]
        step[i], change[i] = s, y
        curvature += s * y
        change_size += y * y * scaling[i]
        gradient_size += new[i] * new[i] * scaling[i]
    return curvature, change_size, gradient_size


@kernel
def quasi_newton_direction(
    gradient: Floats,
    scaling: Floats,
    gain: float,
    steps: Floats,
    changes: Floats,
    curvatures: Floats,
    n_stored: int,
    direction: Floats,
) -> float:
    """Set the L-BFGS `direction` from a ring of `n_stored` steps so far, and return its slope."""
    memory, size = steps.shape
    oldest = max(0, n_stored - memory)
    weights = np.empty(memory)
    # Each pass also forms the dot product that the next one needs, which halves the traffic.
    product = 0.0
    following = steps[(n_stored - 1) % memory] if n_stored else gradient
    for i in range(size):
        direction[i] = -gradient[i]
        product += following[i] * direction[i]
    for age in range(n_stored - 1, oldest - 1, -1):
        slot = age % memory
        weight = weights[slot] = product / curvatures[slot]
        change, following = changes[slot], steps[max(age - 1, oldest) % memory]
        product = 0.0
        for i in range(size):
            direction[i] -= weight * change[i]
            product += following[i] * direction[i]
    product = 0.0
    following = changes[oldest % memory] if n_stored else gradient
    for i in range(size):
        direction[i] *= gain * scaling[i]
        product += following[i] * direction[i]
    for age in range(oldest, n_stored):
        slot = age % memory
        weight = weights[slot] - product / curvatures[slot]
        step = steps[slot]
        following = changes[(age + 1) % memory] if age + 1 < n_stored else gradient
        product = 0.0
        for i in range(size):
            direction[i] += weight * step[i]
            product += following[i] * direction[i]
    return product
