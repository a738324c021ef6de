"""Questions a suspect, and judges its replies."""
