"""Runs attacks on a marked model."""
