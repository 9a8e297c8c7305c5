"""What lets long work stop, resume and spread over machines. It knows nothing of SVMs."""
