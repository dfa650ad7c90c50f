"""Records a workspace before and after a turn changes it, shows the difference, and takes it back."""
