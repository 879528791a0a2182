"""What each cause says, and its fix."""
