"""Work that belongs to no request: sweeping, pruning, deleting and webhooks."""
