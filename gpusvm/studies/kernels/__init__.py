"""The wheat study."""
