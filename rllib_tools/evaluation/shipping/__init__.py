"""Takes a checkpoint's policy out of RLlib: into the user's own loop, or into an ONNX file."""
