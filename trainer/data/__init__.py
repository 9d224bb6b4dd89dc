"""Reads users' data sets into prepared examples. Nothing here imports TensorFlow."""
