"""The embedded stack: installing, supervising and finding its programs."""
