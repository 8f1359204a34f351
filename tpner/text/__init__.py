"""From a user's bytes and characters to the tokens that every method reads."""
