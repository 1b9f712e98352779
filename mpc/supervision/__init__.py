"""What the controller may do with the readings that it has, and the last check on what it writes."""
