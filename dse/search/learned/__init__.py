"""LightGBM models of a space's speed, which rank its configs for a shape with no hardware."""
