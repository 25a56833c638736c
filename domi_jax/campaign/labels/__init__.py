"""The labels that people gave, and how their text is read as classes or numbers."""
