"""A ranking model's column of each user's earlier items."""
