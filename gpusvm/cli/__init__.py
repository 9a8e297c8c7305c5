"""The ``gpusvm`` command."""
