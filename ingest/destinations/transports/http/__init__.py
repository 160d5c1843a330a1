"""Posts signed webhooks to a URL."""
