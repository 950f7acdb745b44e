"""The protocols of chat pages. Their renderers are given only what a browser token may see."""
