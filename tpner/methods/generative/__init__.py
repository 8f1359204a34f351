"""`tpner-paper`: the decoder generates each span as part of its prompt."""
