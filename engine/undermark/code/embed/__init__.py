"""Trains a mark into a model."""
