"""Tables of indices as text, figures and HTML."""
