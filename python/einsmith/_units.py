"""Quantities as people read them."""

PREFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]


def quantity(value: float, unit: str) -> str:
    """To three digits, with a decimal prefix: 1.25 MB, 40 us."""
    rounded = float(f"{value:.3g}")
    for power, prefix in enumerate(PREFIXES, start=-PREFIXES.index("")):
        if 1 <= (scaled := float(f"{rounded / 1000.0**power:.3g}")) < 1000:
            return f"{scaled:g} {prefix}{unit}"
    return f"{rounded:g} {unit}"
