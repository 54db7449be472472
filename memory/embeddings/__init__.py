"""Turns texts into vectors: by a local ONNX model, or by an endpoint."""
