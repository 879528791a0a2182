"""Evidence in, symptoms with their causes out. Nothing after this looks at the environment."""
