"""Reads tables as people save them, and says what each column is for."""
