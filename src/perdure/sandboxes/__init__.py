"""A session's sandbox: starting it, stopping it and removing it."""

from perdure.sandboxes.starting import host_bound, is_at_hand, is_paid, name_of, open_runner, register, sandbox_of, wake

__all__ = ["host_bound", "is_at_hand", "is_paid", "name_of", "open_runner", "register", "sandbox_of", "wake"]
