"""What training minimises, and the stability that it keeps."""
