"""The callbacks, one a file. The subfolders hold the parts of the larger ones.

Checkpoints pickle the modules of this folder by their path, so those cannot move.
"""
