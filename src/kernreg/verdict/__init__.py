"""What results say: pure functions of the model."""
