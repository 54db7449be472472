"""Each use case and its authorisation, written once for every front."""
