"""`model.onnx`, and the files that go with it."""
