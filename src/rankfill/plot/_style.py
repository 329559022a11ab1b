"""What the plots share: colours, axes, and the handling of names."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.legend import Legend

from rankfill._files.names import plain as plain

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#222222", "#B8AE1F")
BLUE, PALE_BLUE, RED, GREY = COLOURS[0], COLOURS[4], COLOURS[5], "#777777"


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or new ones."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend_above(ax: Axes, *entries: Any) -> None:
    """Put the legend where it can cover no data."""
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.1}
    ax.legend(*entries, ncols=3, frameon=False, **place)


def name_in_legend(legend: Legend, names: Iterable[str]) -> None:
    """Given as labels, names that begin with _ would be left out before Matplotlib 3.10."""
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def fitted(model: Any, attribute: str, wanted: str) -> Any:
    """An attribute that a plot needs."""
    value = getattr(model, attribute, None)
    if value is None:
        raise ValueError(
            f"This plot needs a fitted {wanted}, and the {type(model).__name__} has no "
            f"{attribute}. Fit it first, or fit it again."
        )
    return value


def column_names(model: Any) -> list[str]:
    """The names that a model was fitted with, or else the columns' positions."""
    if hasattr(model, "coef_names_") and (model.categories_ or "angle" in model.kinds_.values()):
        return list(model.coef_names_)
    return [str(name) for name in getattr(model, "feature_names_in_", range(model.n_features_in_))]


def choose_target(model: Any, target: int | str) -> tuple[int, str]:
    """The position and the label of one of a model's targets."""
    names = model.target_names_
    index = names.index(target) if target in names else target
    if isinstance(index, str) or not 0 <= index < len(names):
        cure = f"Give a position below {len(names)}, or one of {names}."
        raise ValueError(f"target={target!r} is not valid. {cure}")
    return index, plain(names[index])


def check_components(components: Sequence[int], available: int) -> None:
    """Refuse a component that the model lacks."""
    if not len(components) or not all(0 <= index < available for index in components):
        raise ValueError(
            f"components={components!r} is not valid. The model has {available}; count from 0."
        )


def component_label(model: Any, index: int) -> str:
    """A component's name, with its share of the variance if the model has that."""
    shares = getattr(model, "explained_variance_ratio_", None)
    if shares is None:
        return f"PC{index + 1}"
    return f"PC{index + 1} ({shares[index]:.{0 if 0.1 <= shares[index] < 0.99 else 1}%})"


def dots(count: int) -> dict[str, Any]:
    """Scatter options that keep a cloud of this many points readable, and its file small."""
    size, alpha = (28, 0.85) if count <= 300 else (12, 0.65) if count <= 5000 else (4, 0.4)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count > 1000}
