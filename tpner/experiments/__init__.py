"""Comparing methods on the same samples: `tpner fewshot`."""
