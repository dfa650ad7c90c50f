"""Memory, the user model, skills, the evidence gate and curation rules."""
