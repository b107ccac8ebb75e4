"""Network architectures, weight initialization, model files and ONNX export."""
