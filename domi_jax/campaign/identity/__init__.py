"""How a row is known again after its file was sorted, saved anew or moved."""
