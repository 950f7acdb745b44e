"""An agent that may call itself, for a chaos run's trees."""

from toolq import Agent

Agent("clerk", tools=["persist", "awaited", "charge", "gated", "clerk"])
