"""A process for each owner that drives Chromium. Only `client`, `files` and `messages` run in a worker."""
