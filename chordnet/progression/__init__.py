"""Models of chord progressions, and composing with them."""
