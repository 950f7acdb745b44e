"""What a tool's author writes, and how it becomes a definition."""
