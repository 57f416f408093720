"""What the clock studies share: cycles, questions, faces and hands."""
