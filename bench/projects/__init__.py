"""Workers on real Python and Node projects."""
