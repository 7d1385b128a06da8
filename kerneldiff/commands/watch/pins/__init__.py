"""What a project depends on, from its requirement, project and lock files."""
