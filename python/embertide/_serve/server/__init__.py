"""`embertide serve`. Only `command` can be imported without the extra."""
