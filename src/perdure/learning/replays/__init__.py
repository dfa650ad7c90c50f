"""Tests a version of a skill by running past turns again in sealed copies, with it and without it."""
