"""An episode as named series over its steps."""
