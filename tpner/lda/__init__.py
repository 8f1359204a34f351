"""Topic words for each entity type, mined with LDA."""
