"""The activities of workflows/contract.py. Each hands its request to the code that has the rules."""
