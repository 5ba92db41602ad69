"""What a clinic reads in the morning."""
