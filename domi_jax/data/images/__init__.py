"""Image files: folders of them, paths to them, and their pixels."""
