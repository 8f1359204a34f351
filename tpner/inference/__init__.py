"""Prediction without torch: subwords, prompts, span probabilities and the ONNX backend.

Axis names: texts, subwords, tokens, widths, types, nodes (of a prefix tree) and hidden.
"""
