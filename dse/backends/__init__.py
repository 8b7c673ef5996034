"""A backend describes its device, builds a kernel into a file, and opens it to check and time."""
