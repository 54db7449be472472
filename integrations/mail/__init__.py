"""The IMAP and SMTP servers of a mailbox."""
