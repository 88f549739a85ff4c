"""Packet code: Python that writes instructions, for the compiler or into a packed kernel."""
