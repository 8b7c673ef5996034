"""The code behind a generated Python module. It is copied into each library, and never needs the tuner."""
