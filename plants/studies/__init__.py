"""Many fits, each a case of its own, that answer one question."""
