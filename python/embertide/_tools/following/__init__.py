"""`train --follow`: trains on files as they land, and publishes the model."""
