"""The soybean study."""
