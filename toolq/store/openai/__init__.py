"""What only the OpenAI endpoints store. The rest of the store knows nothing of it."""
