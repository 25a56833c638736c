"""How runs and their batches are spread over devices."""
