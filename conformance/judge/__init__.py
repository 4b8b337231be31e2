"""What is expected of a case, and the verdict on one trial of it."""
