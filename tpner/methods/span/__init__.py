"""`tpner`: an enumerator proposes typed spans, and the decoder is pointed at the best of them."""
