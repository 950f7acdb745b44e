"""OpenAI's Chat Completions and Responses APIs, whoever serves them."""
