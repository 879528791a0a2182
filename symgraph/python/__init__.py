"""What `import X` asks of the dynamic loader, worked out from the sources."""
