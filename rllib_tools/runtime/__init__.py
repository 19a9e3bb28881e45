"""What our features share in the Algorithm's process."""
