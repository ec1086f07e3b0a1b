"""What every stage needs from its surroundings: errors, safe writes and progress."""
