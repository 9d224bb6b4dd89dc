"""The TensorFlow program. It takes one order and local paths, and emits events."""
