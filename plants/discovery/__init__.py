"""Finding a plant's structure from its logs."""
