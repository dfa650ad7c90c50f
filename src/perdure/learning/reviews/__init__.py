"""Reviews: a model reads what happened in a session, and proposes what to learn from it."""
