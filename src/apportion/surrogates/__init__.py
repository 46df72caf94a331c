"""Cheap stand-ins for the user's model. `surrogate.py` has the protocol and the chooser."""
