"""The networks in torch: for training, for a GPU and for full precision."""
