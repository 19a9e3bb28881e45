"""Run folders and the files in them, on any pyarrow filesystem. Loads no Ray."""
