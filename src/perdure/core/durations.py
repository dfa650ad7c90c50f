"""Lengths of time, as people read them."""

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def shown_duration(seconds: float) -> str:
    """In its two largest units."""
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    parts: list[tuple[int, str]] = []
    left = round(seconds)
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count)
