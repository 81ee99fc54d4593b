"""The demo tenant: four toolsets over a small sample data set."""
