"""The barley study."""
