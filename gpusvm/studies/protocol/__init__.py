"""The protocol that every workflow follows: find the units, hold some out, choose, and test."""
