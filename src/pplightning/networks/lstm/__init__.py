"""Many small generative LSTMs that run as one module, and their CPU kernel."""
