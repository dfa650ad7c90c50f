"""Every model call is counted here, and held back at a budget."""
