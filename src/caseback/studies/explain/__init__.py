"""Why the model gave one answer to one prompt, with the explanation put to the test."""
