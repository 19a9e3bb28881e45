"""Tools to study recorded episodes. Ray is loaded only to build an RLlib dataset."""
