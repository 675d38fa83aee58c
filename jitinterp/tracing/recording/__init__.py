"""What a trace is made of: the recorder, traced values, and the guards on outside state."""
