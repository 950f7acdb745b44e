"""Anthropic, Google, Bedrock and Mistral, through the model layer of Pydantic AI."""
