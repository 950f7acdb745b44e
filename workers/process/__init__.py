"""What runs in a tool process. It loads no database driver and no Celery, so it is small and starts fast."""
