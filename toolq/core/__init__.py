"""The types that every part shares. Nothing here reads or writes anything."""
