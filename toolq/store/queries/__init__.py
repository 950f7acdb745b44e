"""What the API reads, with no locks."""
