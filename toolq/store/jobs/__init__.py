"""A job's transitions: its submission, its steps, and its turn in its conversation."""
