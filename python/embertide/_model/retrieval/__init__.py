"""Models that pick each user's items among all: their training, their search and their metrics."""
