"""How a number is written for a reader."""


def short(value: float) -> str:
    """A number to three digits, without an exponent unless it is very large or small."""
    return f"{float(f'{value:.3g}'):,.0f}" if 999 < abs(value) < 1e9 else f"{value:.3g}"
