"""The parts of a report that several workflows share."""
