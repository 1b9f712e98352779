"""What a log can and cannot tell about the gains of a plant."""
