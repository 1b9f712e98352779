"""Models scored, compared and explained on rows that they have not seen."""
