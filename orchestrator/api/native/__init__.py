"""The routes of toolq's own API."""
