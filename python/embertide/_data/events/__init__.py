"""Logs of which user chose which item, and when."""
