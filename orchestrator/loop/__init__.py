"""The model loop: claim a ready job, ask the model, decide, and store the step."""
