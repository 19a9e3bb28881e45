"""An episode as one line of JSON, and back."""
