"""From raw readings to values that can be trusted, or to the reason why not."""
