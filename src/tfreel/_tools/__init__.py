"""What the commands other than pack do."""
