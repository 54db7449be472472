"""`spola doctor`. Each module but `findings` and `examination` checks one part, and changes nothing in it."""
