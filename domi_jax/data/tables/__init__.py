"""Tables: the file formats that hold them, and the roles of their columns."""
