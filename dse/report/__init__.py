"""Shows trials and receipts to people. It never measures."""
