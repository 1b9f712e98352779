"""From raw readings to the state of the plant."""
