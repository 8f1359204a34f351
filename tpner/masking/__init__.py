"""Replacing mentions by markers, wherever they occur in a file.

`detection` finds what to mask in each row, with `personal` for the built-in kinds. `masker` then
replaces every occurrence in every row. `tpner.pipeline` connects the two.
"""
