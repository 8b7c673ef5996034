"""The one loop. It emits events and never prints."""
