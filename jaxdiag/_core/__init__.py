"""Pieces that every diagnostic shares."""
