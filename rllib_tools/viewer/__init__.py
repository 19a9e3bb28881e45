"""One page, which `view` serves and `report` bundles. Its own files are in static/."""
