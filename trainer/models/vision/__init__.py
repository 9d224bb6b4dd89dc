"""Image encoders that are made of Keras layers."""
