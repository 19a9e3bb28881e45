"""The episode record: its type, its JSON form, its series and its reader. Loads no Ray."""
