"""A seeded simulation that crosses every promise of the package with awkward situations."""
