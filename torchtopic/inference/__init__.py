"""The fitting loops."""
