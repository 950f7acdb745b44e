"""What the two OpenAI endpoints share. `chat` and `responses` each add only a translation."""
