"""All that a browser token can do. Every route outside this package refuses one."""
