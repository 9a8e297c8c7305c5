"""The dry bean study."""
