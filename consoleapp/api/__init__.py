"""What all API calls share. The calls themselves lie with their screens."""
