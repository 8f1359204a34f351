"""Weight conversion and ONNX export, in NumPy."""
