"""The sorghum study."""
