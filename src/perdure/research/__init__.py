"""Batches, trajectories, training environments and the learning experiment, all through the client."""
