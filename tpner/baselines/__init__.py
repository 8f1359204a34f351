"""The sequence labellers that TP-NER is compared with: an embedding, an encoder and a decoder.

Axis names: texts, tokens, tags, hidden. Networks are torch. The CRF's dynamic programmes are NumPy,
which has less overhead on such small arrays, and serve the feature CRF too.
"""
