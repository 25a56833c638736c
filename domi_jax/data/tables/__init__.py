"""Tables: their file formats, the meaning of their cells, and their encoding as numbers."""
