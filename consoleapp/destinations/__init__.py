"""One destination, and one of its deliveries."""
