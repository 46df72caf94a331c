"""What drives an event: that an output lies above or below a level."""
