"""Moving in. A reader turns another agent's home into `Belongings`, and `arrival` puts those in place."""
