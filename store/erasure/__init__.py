"""The statements of erasure and retention. work.erasure decides what they are applied to."""
