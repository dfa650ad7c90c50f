"""The rules for sessions and turns that are not the loop's: reading, following, editing, batches and retention."""
