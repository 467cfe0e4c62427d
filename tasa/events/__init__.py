"""Turning the rows of a delivery into events, and checking them."""
