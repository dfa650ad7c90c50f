"""A released import path. These types are now in `perdure.schemas.submission`."""

from perdure.schemas.submission import Image, Profile, Submission

__all__ = ["Image", "Profile", "Submission"]
